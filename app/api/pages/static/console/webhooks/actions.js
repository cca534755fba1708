// Sending webhooks again, and moving or discarding those of a receiver that is gone.

import { act, ask, field } from "../shared/ask.js";
import { h } from "../shared/dom.js";
import { many } from "../shared/format.js";

const queued = (number) => `${many(number, "webhook")} queued to be sent again.`;
const backlog = ({ waiting, failed }) => many(waiting + failed, "webhook");

export const resend = (session, id) => act(session, async () => queued((await session.write(`deliveries/${id}/replay`)).replayed));

/** The failed ones come last, or they would be among the retrying and count twice. */
export function resendAll(session) {
  const replay = async (status) => (await session.write("deliveries/replay", { status })).replayed;
  act(session, async () => `${queued((await replay("retrying")) + (await replay("failed")))} Any receiver that is down is tried now.`);
}

export function move(session, receiver, inUse) {
  ask(session, {
    title: `Move ${backlog(receiver)} to another receiver?`,
    text: `They were meant for ${receiver.url}. Each keeps its id.`,
    fields: [field("Send them to", "to", { tag: "select" }, inUse.map(({ id, url }) => h("option", { value: id }, url)))],
    confirm: "Move them",
    run: async ({ to }) => queued((await session.write("deliveries/replay", { receiver_id: receiver.id, to_receiver_id: to })).replayed),
  });
}

export function discard(session, receiver) {
  ask(session, {
    title: `Discard ${backlog(receiver)}?`,
    text: `${receiver.url} will never get them, even if it is configured again. Their events stay in the feed. This can't be undone.`,
    confirm: "Discard them",
    danger: true,
    run: async () => `Discarded ${many((await session.write("deliveries/discard", { receiver_id: receiver.id })).discarded, "webhook")}.`,
  });
}
