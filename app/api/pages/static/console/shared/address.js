// The part of the address after "#": a view's name and its filters, as in #orders?status=paid.

export function addressOf(name, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value));
  return `#${name}${query.size ? `?${query}` : ""}`;
}

/** An order has a form of its own, #order=A-1, which people have in their links. */
export const addressOfOrder = (id) => `#${new URLSearchParams({ order: id })}`;

export function readAddress() {
  const text = location.hash.slice(1);
  const id = text.startsWith("order=") && new URLSearchParams(text).get("order");
  if (id) return { name: "order", params: { id } };
  const [, name, query] = /^([^?]*)\??(.*)$/.exec(text);
  return { name, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** The present view, with some of its parameters changed. */
export function addressWith(changes) {
  const { name, params } = readAddress();
  return addressOf(name || "overview", { ...params, ...changes });
}
