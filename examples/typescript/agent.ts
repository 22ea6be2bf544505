// An agent on the official NATS client: it publishes an intent, and then asks for the verdict.
// Run it twice, or kill it halfway and run it again: the post is made once.
//
//   export NATS_URL="$(cat writeproof-data/nats-url)"
//   npm ci && npm run build && node dist/agent.js launch "We launched"

import { setTimeout as sleep } from "node:timers/promises";
import { jetstream } from "@nats-io/jetstream";
import { connect, type NatsConnection } from "@nats-io/transport-node";

const agent = "writer";
const target = "blog";

interface Intent {
  key: string;
  operation: string;
  body: Record<string, string>;
}

interface Verdict {
  status: string;
  next: "done" | "revise" | "wait" | "review" | "replay";
  summary: string;
}

type Reply = Verdict | { problem: { status: number; detail: string } };

/** Asks until the task is final or waits for a person. */
async function verdictOn(nc: NatsConnection, intent: Intent): Promise<Verdict> {
  const question = JSON.stringify({ target, intent, wait: "10s" });
  for (const deadline = Date.now() + 120_000; Date.now() < deadline; await sleep(500)) {
    const reply = await nc.request(`writeproof.status.${agent}`, question, { timeout: 15_000 }).then(
      (message) => message.json<Reply>(),
      (error: unknown) => console.error(`No worker answered; asking again (${error})`),
    );
    if (reply && "status" in reply && reply.status !== "pending" && reply.status !== "submitted") {
      return reply;
    }
  }
  throw new Error("No verdict yet. The task goes on: run this again with the same arguments.");
}

const [slug, title] = process.argv.slice(2);
if (!slug || !title) {
  console.error("usage: agent.js SLUG TITLE");
  process.exit(2);
}

// The key comes from the work itself, so that it is the same after a restart.
const intent: Intent = { key: `post-${slug}`, operation: "create_post", body: { slug, title, markdown: "Hello." } };

// This client does not take a token from the URL.
const url = new URL(process.env.NATS_URL ?? "nats://127.0.0.1:4222");
const nc = await connect({ servers: url.host, ...(url.username ? { token: decodeURIComponent(url.username) } : {}) });
try {
  // No msgID: with one, NATS would drop changed content without a word, where a worker says key_reused.
  await jetstream(nc).publish(`writeproof.intents.${agent}.${target}`, JSON.stringify(intent));
  const verdict = await verdictOn(nc, intent);
  console.log(`${verdict.status}: ${verdict.summary}`);
  process.exitCode = verdict.next === "done" ? 0 : 1;
} finally {
  await nc.close();
}
