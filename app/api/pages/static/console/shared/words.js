// The API's codes in plain words. A code that is missing here is shown as it is.

export const REFUND_REASONS = {
  excess: "paid too much",
  incomplete: "paid only in part",
  late: "paid too late",
  reported_late: "paid in time, reported too late",
  duplicate: "paid twice",
  wrong_currency: "paid in another currency",
  at_provider: "was refunded outside orderclock",
  chargeback: "won a dispute",
  not_captured: "authorised more than was captured",
};

export const OUTCOMES = {
  paid: "Paid the order",
  partial: "Paid a part",
  late: "Too late",
  duplicate: "Order already paid",
  wrong_currency: "Wrong currency",
  unmatched: "Unmatched",
  dismissed: "Dismissed",
  returned: "Gone back",
};

// `check` is what to do before a release.
export const HELD_BY = {
  attempts: {
    name: "Waiting for the provider",
    why: "A checkout is still open, and its provider has not said whether the buyer paid. orderclock keeps asking.",
    check: "Check at the provider first.",
  },
  confirm_hook: {
    name: "Waiting for your shop",
    why: "Your shop's confirm hook has not said whether the buyer paid. orderclock keeps asking.",
    check: "Check your shop's own records first.",
  },
  payment_processing: {
    name: "Payment on its way",
    tone: "info",
    why: "The buyer has paid by a slow method, such as a bank debit, which can take days to settle. Nobody needs to act.",
    check: "The provider says that the money is on its way, and releasing does not stop it.",
  },
  payment_mismatch: {
    name: "Payment does not match",
    why: "A payment names it, but is short, in another currency, or from a checkout that is not registered. Accept that payment on the order's page, or release the order.",
    check: "A payment names it, which you can accept instead.",
  },
  pause: {
    name: "Paused",
    why: "Timeouts are paused, so it can't time out or be released until they are resumed.",
  },
  worker: {
    name: "Waiting for a worker",
    tone: "bad",
    why: "No worker has taken it up yet. If this lasts more than a moment, check that a worker is running.",
    check: "Neither a provider nor your shop has been asked yet.",
  },
};

export const holdOf = (code) => ({ name: code, tone: "warn", why: `It is held by ${code}.`, check: "", ...HELD_BY[code] });

/** An order's tone and status. */
export function standing({ status, cancel_reason, remaining_ms, held_by }) {
  if (held_by && held_by !== "worker") return [holdOf(held_by).tone, "Held"];
  if (status === "pending") return remaining_ms ? ["info", "Pending"] : ["bad", "Overdue"];
  if (status === "paid") return ["good", "Paid"];
  return cancel_reason === "timeout" ? ["warn", "Timed out"] : ["muted", "Cancelled"];
}

export const isFlagged = (order) => order.unconfirmed || order.attempts_unverified;

const ACTORS = { timer: "the timer", confirm_hook: "your confirm hook", delay_server: "the orders topic" };
export const byWhom = (actor) => actor && `by ${Object.hasOwn(ACTORS, actor) ? ACTORS[actor] : actor}`;
