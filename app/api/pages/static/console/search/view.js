// What the search box found. If that is one order, its page opens instead.

import { ORDER_COLUMNS, ORDER_FIELDS } from "../orders/view.js";
import { PAYMENT_FIELDS, paymentColumns } from "../payments/view.js";
import { addressOfOrder } from "../shared/address.js";
import { h } from "../shared/dom.js";
import { downloadButton } from "../shared/download.js";
import { loadAll, loadPage, pagedTable } from "../shared/pager.js";
import { empty, table } from "../shared/parts.js";

export const search = {
  tab: "orders",
  title: ({ q = "" }) => `Search for “${q}”`,
  async load(session, params) {
    const [{ q }, address] = [params, location.hash];
    const { data } = await session.call("search", { query: { q } });
    const orderIds = [...new Set(data.map((match) => match.order_id).filter(Boolean))];
    const paymentIds = data.filter((match) => !match.order_id && match.kind === "payment").map((match) => match.id);
    // One that only starts alike is listed, so that a mistyped number never passes for the order.
    const isExact = data.some((match) => match.kind !== "order" || match.id === q);
    if (isExact && orderIds.length === 1 && !paymentIds.length && location.hash === address) {
      location.replace(addressOfOrder(orderIds[0]));
      return null;
    }
    const read = (list, ids) => Promise.all(ids.map((id) => session.call(`${list}/${encodeURIComponent(id)}`)));
    const alike = data.some((match) => match.kind === "order") && { id_prefix: q };
    const byReference = await read("orders", orderIds.filter((id) => !id.startsWith(q)));
    const page = alike ? await loadPage(session, "orders", params, alike) : { data: [] };
    return {
      payments: await read("payments", paymentIds),
      orders: { ...page, data: [...(params.after ? [] : byReference), ...page.data] },
      allOrders: async () => [...byReference, ...(alike ? await loadAll(session, "orders", alike) : [])],
    };
  },
  body(session, params, { payments, orders, allOrders }) {
    const nothing = "Nothing matches. Give an order number or its start, or the whole of a provider's reference. Case matters.";
    const hasOrders = orders.data.length > 0 || Boolean(params.after);
    return [
      payments.length > 0 && found("payments", "Payments with no order", PAYMENT_FIELDS, async () => payments, table(paymentColumns(session), payments)),
      hasOrders && found("orders", "Orders", ORDER_FIELDS, allOrders, pagedTable(ORDER_COLUMNS, orders, params)),
      !hasOrders && !payments.length && h("div.card", empty(nothing)),
    ];
  },
};

function found(list, title, fields, getRows, rows) {
  const download = downloadButton(`${list}-found.csv`, fields, getRows);
  return h("section.card", { id: list, "data-key": list, "aria-label": title }, h("div.toolbar", h("h2", title), download), rows);
}
