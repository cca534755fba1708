// Compiled, and never run. Each line that expects an error fails the build if it gets none.
import type { components, paths, webhooks } from "./orderclock.js";

type Schemas = components["schemas"];
type Sent<Name extends keyof webhooks> = webhooks[Name]["post"]["requestBody"]["content"]["application/json"];
type Answer<Name extends "close" | "confirm"> =
  webhooks[Name]["post"]["responses"][200]["content"]["application/json"];
type Feed = paths["/v1/events"]["get"]["responses"][200]["content"]["application/json"];

export function describe(event: Sent<"event">): string | number | boolean {
  switch (event.type) {
    case "refund.due":
      return event.data.refund.amount + event.data.order.amount;
    case "payment.recorded":
      return event.data.payment.reference;
    case "attempt.processing":
      return event.data.attempt.processing;
    case "order.reminder":
      return event.data.reminder.name;
    case "order.cancelled":
      return event.data.order.unconfirmed;
    case "order.paid":
      // @ts-expect-error
      return event.data.refund.amount;
    case "payment.dismissed":
      // @ts-expect-error
      return event.data.order.id;
  }
  return event.id;
}

export const read = (page: Feed) => page.data.map(describe);

export function close({ attempt, order }: Sent<"close">): Answer<"close">[] {
  const money = { reference: attempt.reference, amount: order.amount, currency: order.currency };
  // @ts-expect-error
  const lacksMoney: Answer<"close"> = { status: "paid" };
  return [{ status: "processing" }, { status: "paid", ...money }, lacksMoney];
}

export function confirm({ orders: [{ id }] }: Sent<"confirm">): Answer<"confirm"> {
  // @ts-expect-error
  const lacksMoney: Schemas["ConfirmEntry"] = { id, status: "paid", provider: "bank" };
  return { orders: [{ id, status: "wait" }, lacksMoney] };
}

// A field with a default can be left out, and a duration can be a number.
export const closing: Schemas["AttemptClosing"] = {};
export const sweep: Schemas["NewSweep"] = {};
export const order: Schemas["NewOrder"] = {
  amount: 1,
  currency: "EUR",
  expires_in: 900,
  metadata: { seats: [1] },
  reminders: [{ name: "nudge", before_expiry: "5m" }],
};
export const update: Schemas["OrderUpdate"] = { description: null };
// @ts-expect-error
export const noAmount: Schemas["OrderUpdate"] = { amount: null };
