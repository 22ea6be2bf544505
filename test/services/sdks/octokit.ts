// Makes at least 200 writes with octokit and its retry plugin, both on their default settings, and then pages through the
// issues. It knows nothing of Writeproof. It prints what each call came to, as JSON.
//
//   node dist/octokit.js BASE_URL TOKEN OWNER REPO

import { Octokit } from "@octokit/core";
import { paginateRest } from "@octokit/plugin-paginate-rest";
import { retry } from "@octokit/plugin-retry";

const writes = 200;
const roundsAtOnce = 8;

/** One write. Its mark is a text that no other write has. */
interface Call {
  kind: string;
  mark: string;
  resolved: boolean;
  status?: number;
  error?: string;
}

/** The members of Gitea's answers that later calls need. */
interface Answer {
  id: number;
  number: number;
  content: { sha: string };
}

const [baseUrl, auth, owner, repo] = process.argv.slice(2);
const octokit = new (Octokit.plugin(retry, paginateRest))({ baseUrl, auth });
const calls: Call[] = [];

async function write(kind: string, mark: string, route: string, values: object): Promise<Answer | undefined> {
  const [method, path] = route.split(" ");
  try {
    const response = await octokit.request(`${method} /repos/{owner}/{repo}${path}`, { owner, repo, ...values });
    calls.push({ kind, mark, resolved: true });
    return response.data;
  } catch (error) {
    calls.push({ kind, mark, resolved: false, status: (error as { status?: number }).status, error: String(error) });
    return undefined;
  }
}

/** Five writes. One that needs the answer to a failed one is left out. */
async function round(n: number): Promise<void> {
  const issue = await write("issue", `issue-${n}.`, "POST /issues", { title: "The same", body: `issue-${n}.` });
  if (issue) {
    const { number } = issue;
    await write("title", `title-${n}.`, "PATCH /issues/{number}", { number, title: `title-${n}.` });
    await write("comment", `comment-${n}.`, "POST /issues/{number}/comments", { number, body: `comment-${n}.` });
  }
  if (n % 10 === 0) {
    await commitTwice(n);
  } else if (issue) {
    await commentAndEdit(n, issue.number);
  }
}

async function commentAndEdit(n: number, number: number): Promise<void> {
  const comment = await write("comment", `reply-${n}.`, "POST /issues/{number}/comments", {
    number,
    body: `reply-${n}.`,
  });
  if (comment) {
    await write("edit", `edit-${n}.`, "PATCH /issues/comments/{id}", {
      id: comment.id,
      body: `reply-${n}. edit-${n}.`,
    });
  }
}

async function commitTwice(n: number): Promise<void> {
  const commit = (mark: string): object => ({ path: `notes/${n}.md`, message: mark, content: btoa(mark) });
  const file = await write("file", `file-${n}.`, "POST /contents/{path}", commit(`file-${n}.`));
  if (file) {
    await write("change", `change-${n}.`, "PUT /contents/{path}", { ...commit(`change-${n}.`), sha: file.content.sha });
  }
}

let next = 0;
async function makeRounds(): Promise<void> {
  while (calls.length < writes) {
    await round(next++);
  }
}
await Promise.all(Array.from({ length: roundsAtOnce }, makeRounds));

const listed = await octokit.paginate(`GET /repos/${owner}/${repo}/issues?limit=7`);
console.log(JSON.stringify({ calls, listed: listed.length }));
