// Makes calls with Stripe's SDK on its default settings, but for its address and its key. It knows nothing of
// Writeproof. Standard input has lists of calls, by name. The lists run side by side, and the calls of one in turn.
// It prints what each call came to, in the same shape.

import { json } from "node:stream/consumers";
import Stripe from "stripe";

interface Call {
  port: number;
  key: string;
  resource: "refund" | "customer" | "meter_event";
  params: Stripe.RefundCreateParams;
  /** If it is empty, the SDK makes one up. */
  idempotencyKey: string;
}

/** The id that a call resolved with, or the error that it threw. */
interface Outcome {
  id?: string;
  status?: number;
  message?: string;
}

async function create(call: Call): Promise<{ id?: string }> {
  const stripe = new Stripe(call.key, { host: "127.0.0.1", port: call.port, protocol: "http" });
  switch (call.resource) {
    case "refund":
      return stripe.refunds.create(call.params, { idempotencyKey: call.idempotencyKey || undefined });
    case "customer":
      return stripe.customers.create({ name: "A customer" });
    case "meter_event":
      await stripe.v2.billing.meterEvents.create({ event_name: "used", payload: {} });
      return {};
  }
}

async function outcomeOf(call: Call): Promise<Outcome> {
  try {
    const created = await create(call);
    return { id: created.id ?? "no id" };
  } catch (error) {
    if (error instanceof Stripe.errors.StripeError) {
      return { status: error.statusCode, message: error.message };
    }
    throw error;
  }
}

const lists = (await json(process.stdin)) as Record<string, Call[]>;
const outcomes: Record<string, Outcome[]> = {};
await Promise.all(
  Object.entries(lists).map(async ([name, calls]) => {
    outcomes[name] = [];
    for (const call of calls) {
      outcomes[name].push(await outcomeOf(call));
    }
  }),
);
console.log(JSON.stringify(outcomes));
// After retried calls, the SDK would keep the process alive for its whole timeout of 80 seconds.
process.stdout.end(() => process.exit());
