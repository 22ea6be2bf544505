// @ts-check
// Every page works without this script. It adds live updates, local times, drafts of notes, and keys.
"use strict";

const page = document.body.dataset;
const loading = /** @type {PerformanceNavigationTiming} */ (performance.getEntriesByType("navigation")[0]);

/**
 * @param {string} selector
 * @param {ParentNode} root
 */
function all(selector, root = document) {
  return /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);
}

/**
 * @param {string} selector
 * @param {ParentNode} root
 */
function fields(selector, root = document) {
  return /** @type {HTMLInputElement[]} */ (all(selector, root));
}

// Times

/** @param {ParentNode} root */
function localizeTimes(root) {
  const format = new Intl.DateTimeFormat("en", {
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
    hourCycle: "h23",
  });
  for (const time of root.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    time.textContent = format.format(at);
    time.title = at.toString();
  }
}

/**
 * Writes a time as a datetime-local field takes it, within the years that such a field can hold.
 * @param {number} milliseconds
 */
function toMinute(milliseconds) {
  return new Date(Math.min(Math.max(milliseconds, Date.parse("0001-01-02")), Date.parse("9999-12-31T23:59Z"))).toISOString().slice(0, 16);
}

// Addresses always hold UTC, so a link means the same to everyone. Only the fields show local time.
function localizeTimeFields() {
  for (const label of all("[data-zone]")) label.textContent = `(${Intl.DateTimeFormat().resolvedOptions().timeZone})`;
  for (const field of fields("[type=datetime-local]")) {
    const utc = field.defaultValue;
    const at = new Date(`${utc}Z`);
    const local = utc && toMinute(at.getTime() - at.getTimezoneOffset() * 60000);
    field.defaultValue = local;
    field.form?.addEventListener("formdata", ({ formData }) => {
      // An unchanged field keeps its time, since a local hour comes twice when clocks go back.
      if (field.value) formData.set(field.name, `${field.value === local ? utc : toMinute(new Date(field.value).getTime())}Z`);
    });
  }
}

// Notes are kept as drafts, for as long as the tab is open, until the worker has stored them.

/** @param {HTMLFormElement | null} form */
function draftKey(form) {
  const address = new URL(form?.getAttribute("action") ?? "", location.href);
  const subject = /\/(jobs|cancel)$/.test(address.pathname) ? address.search : "";
  return `note ${page.person} ${address.pathname}${subject}`;
}

/** @param {HTMLInputElement} note */
function checkLength(note) {
  const bytes = new TextEncoder().encode(note.value.trim()).length;
  const problem = bytes > Number(note.dataset.limit) ? `The note has ${bytes} bytes, and the limit is ${note.dataset.limit}.` : "";
  note.setCustomValidity(problem);
  for (const output of all("output", note.parentElement ?? note)) output.textContent = problem;
}

function restoreDrafts() {
  for (const note of fields("[name=note]")) {
    note.value ||= sessionStorage.getItem(draftKey(note.form)) ?? "";
    checkLength(note);
  }
}

// The answer to a form that was stored is a redirect, or 202 if no worker has applied it yet.
function dropStoredDraft() {
  if (loading.redirectCount > 0 || loading.responseStatus === 202) sessionStorage.removeItem(sessionStorage.getItem("sent") ?? "");
  sessionStorage.removeItem("sent");
}

/** @param {Event} event */
function onInput(event) {
  const note = /** @type {HTMLInputElement} */ (event.target);
  if (note.name !== "note") return;
  sessionStorage.setItem(draftKey(note.form), note.value);
  checkLength(note);
}

// Forms

// Leaving the page calls off a form that is on its way. So until its answer comes, keys and links do not leave.
let sentAt = -Infinity;
const isSending = () => performance.now() < sentAt + 30000;

/** @param {SubmitEvent} event */
function onSubmit(event) {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.getAttribute("id") === "sign-out") {
    sessionStorage.clear();
  } else if (form.method === "post" && document.body.classList.contains("offline")) {
    event.preventDefault();
  } else if (form.method === "post" && !form.hasAttribute("data-only-reads")) {
    sessionStorage.setItem("sent", draftKey(form));
    sentAt = performance.now();
  }
}

function goToNext() {
  if (isSending()) sessionStorage.setItem("next", "after the answer");
  else location.assign(`${page.root}${page.next}`);
}

// An "n" that had to wait is carried out, unless the answer is one that the person must read.
function resumeNext() {
  const asked = sessionStorage.getItem("next");
  sessionStorage.removeItem("next");
  if (asked && loading.redirectCount > 0 && document.querySelector("#outcome :is(.good, .person)")) goToNext();
}

// The reader's place in a list

let pointer = { x: -1, y: -1 };
/**
 * When an update last moved a control under the pointer, or the buttons of a decision anywhere.
 * @type {WeakMap<Element, number>}
 */
const movedAt = new WeakMap();
const listKey = `place ${location.pathname}${location.search}`;

/** @param {MouseEvent} event */
function onClick(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  // A click can land on a control that it was not meant for: the second of a double click on the next
  // page, and any that comes just after an update has moved it there.
  const control = target.closest("a, button");
  if (!control) return;
  const second = event.detail > 1 && control.matches("button");
  const late = event.detail === 1 && event.timeStamp < (movedAt.get(control) ?? -Infinity) + 700;
  const leaves = isSending() && control.matches("a");
  if (second || late || leaves) event.preventDefault();
  const row = /** @type {HTMLElement | null} */ (target.closest("[data-row]"));
  if (row) sessionStorage.setItem(listKey, `${all("[data-row]").indexOf(row)} ${row.id}`);
}

// Focuses the row that was opened last or, if that has left the list, the one that took its place.
function restorePlace() {
  const [index, id] = sessionStorage.getItem(listKey)?.split(" ") ?? [];
  sessionStorage.removeItem(listKey);
  const rows = all("[data-row]");
  const wanted = location.hash.slice(1) || id;
  const row = rows.find((r) => r.id && r.id === wanted) ?? rows[Math.min(Number(index), rows.length - 1)];
  row?.focus();
}

// Live updates

/**
 * XMLHttpRequest parses a page without passing it through a string, which the policy forbids.
 * @param {string} url
 * @returns {Promise<XMLHttpRequest>}
 */
function get(url) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", url);
    request.setRequestHeader("Writeproof-Update", "1");
    request.responseType = "document";
    request.timeout = 30000;
    request.onloadend = () => resolve(request);
    request.send();
  });
}

/**
 * Two nodes with one identity are the same thing, before and after an update. A control that would do
 * something else has another identity, so it never inherits the focus or a click.
 * @param {Node} node
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const id = node.getAttribute("id");
  if (id) return `${node.tagName}#${id}`;
  const purpose = node.getAttribute("href") ?? node.getAttribute("action")?.split("?")[0] ?? node.getAttribute("name");
  return `${node.tagName} ${purpose} ${node.matches("button") ? node.textContent : ""}`;
}

/**
 * Makes a node like a fresh one, and changes only what differs. So a click that has begun, the focus, and
 * what was typed all stay.
 * @param {Node} node
 * @param {Node} fresh
 */
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (!(node instanceof Element && fresh instanceof Element)) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) node.setAttribute(name, value);

  const unused = Map.groupBy(node.childNodes, identity);
  const pairs = [...fresh.childNodes].map((wanted) => ({ wanted, kept: unused.get(identity(wanted))?.shift() }));
  for (const child of [...unused.values()].flat()) child.remove();
  // A node that is moved loses the focus. So it is those in its way that are moved, to the end, until their turn comes.
  for (const [index, { wanted, kept }] of pairs.entries()) {
    if (!kept) {
      node.insertBefore(wanted, node.childNodes[index] ?? null);
      continue;
    }
    while (kept.contains(document.activeElement) && node.childNodes[index] !== kept) node.append(node.childNodes[index]);
    if (node.childNodes[index] !== kept) node.insertBefore(kept, node.childNodes[index]);
    patch(kept, wanted);
  }
}

/** A pointer that rests on a list must not let it grow for ever. */
const mostHeldRows = 150;

/**
 * Keeps rows that have left a list in its fresh copy, marked as gone: all of them while the pointer is
 * over the list, so that none moves under it, and otherwise the one that has the focus.
 * @param {HTMLElement} part
 * @param {HTMLElement} fresh
 */
function holdRows(part, fresh) {
  const list = part.querySelector(".rows, .groups");
  if (!list) return;
  const rows = [...list.children];
  const pointedAt = list.matches(":hover") && rows.length < mostHeldRows;
  const freshList = fresh.querySelector(".rows, .groups") ?? /** @type {Element} */ (list.cloneNode());
  /** @type {Element | undefined} */
  let previous;
  for (const row of rows) {
    let next = [...freshList.children].find((other) => other.id === row.id);
    const stays = pointedAt || (!next && row.contains(document.activeElement));
    if (stays && !next) {
      next = /** @type {Element} */ (row.cloneNode(true));
      next.classList.add("gone");
    }
    if (stays && next) freshList.insertBefore(next, previous ? previous.nextSibling : freshList.firstChild);
    previous = next ?? previous;
  }
  if (!freshList.parentNode && freshList.children.length > 0) fresh.prepend(freshList);
}

/** @param {Document} fresh */
function update(fresh) {
  const pointedAt = () => document.elementFromPoint(pointer.x, pointer.y)?.closest("a, button");
  const decisionTop = () => document.getElementById("decision")?.getBoundingClientRect().top;
  const before = { control: pointedAt(), decisionTop: decisionTop() };
  for (const part of all("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next) continue;
    holdRows(part, next);
    patch(part, next);
  }
  const control = pointedAt();
  if (control && control !== before.control) movedAt.set(control, performance.now());
  if (decisionTop() !== before.decisionTop) {
    for (const button of all("#decision button")) movedAt.set(button, performance.now());
  }
  restoreDrafts();
  document.title = fresh.title || document.title;
  for (const name of ["refresh", "from", "next"]) page[name] = fresh.body.dataset[name] ?? page[name];
}

/** @param {"" | "offline" | "signed-out"} trouble */
function warn(trouble) {
  for (const banner of all("#offline, #signed-out")) banner.hidden = banner.id !== trouble;
  document.body.classList.toggle("offline", trouble !== "");
}

async function refresh() {
  const slow = setTimeout(() => warn("offline"), 5000);
  const request = await get(page.from ? page.root + page.from : location.href);
  clearTimeout(slow);
  /** @type {Document | null} */
  const fresh = request.response;
  if (isSending()) return;
  if (request.status === 404 && fresh?.body.dataset.person) return location.reload(); // what it showed was removed
  if (request.status !== 200 || !fresh) return warn(request.status === 401 ? "signed-out" : "offline");
  warn("");
  localizeTimes(fresh);
  update(fresh);
}

async function keepFresh() {
  while (Number(page.refresh)) {
    await new Promise((resolve) => setTimeout(resolve, Number(page.refresh) * 1000));
    if (!document.hidden) await refresh();
  }
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.key === "Escape") sentAt = -Infinity; // the browser stops loading
  const target = /** @type {HTMLElement} */ (event.target);
  if (target.matches("input, textarea, select")) {
    if (event.key === "Escape") target.blur();
    return;
  }
  const rows = all("[data-row]");
  const at = rows.indexOf(target);
  const search = document.getElementById("search");
  if (event.key === "j") rows[at + 1]?.focus();
  else if (event.key === "k") rows[Math.max(at - 1, 0)]?.focus();
  else if (event.key === "d") document.getElementById("decision")?.focus();
  else if (event.key === "n") goToNext();
  else if (event.key !== "/" || isSending()) return;
  else if (search) search.focus();
  else location.assign(`${page.root}/tasks#search`);
  event.preventDefault();
}

// A page that answers a form takes its own address, so that a reload does not send the form again.
if (page.address) history.replaceState(null, "", page.root + page.address);
localizeTimes(document);
localizeTimeFields();
document.addEventListener("keydown", onKey);
document.addEventListener("click", onClick);
document.addEventListener("pointermove", (event) => {
  pointer = { x: event.clientX, y: event.clientY };
});
document.addEventListener("input", onInput);
document.addEventListener("submit", onSubmit);
addEventListener("pageshow", (event) => {
  if (event.persisted)
    location.reload(); // the browser has kept an old copy of the page
  else restorePlace();
});
keepFresh();
dropStoredDraft();
restoreDrafts();
resumeNext();
