// Showing the view that the address names, and keeping its data fresh.
//
// A view has a `tab`, and functions that are each given the session and the address's parameters:
// `title`, `load` for its data, `head` for what needs no data, and `body`, which gets the data too.
// A `live` view is loaded again every few seconds. The others stand still while they are read.

import { readAddress } from "./dashboard-address.js";
import { Failure } from "./dashboard-api.js";
import { byId, h, show } from "./dashboard-dom.js";
import { showPlace } from "./dashboard-navigation.js";
import { held } from "./dashboard-view-held.js";
import { order } from "./dashboard-view-order.js";
import { failing, orders } from "./dashboard-view-orders.js";
import { overview } from "./dashboard-view-overview.js";
import { payments, unmatched } from "./dashboard-view-payments.js";
import { refunds } from "./dashboard-view-refunds.js";
import { reports } from "./dashboard-view-reports.js";
import { search } from "./dashboard-view-search.js";
import { webhooks } from "./dashboard-view-webhooks.js";

const VIEWS = { overview, orders, order, held, failing, search, refunds, unmatched, payments, webhooks, reports };

export class Router {
  #session;
  #view;
  #params;
  #data;
  #failure;
  #loading = null; // the request whose answer counts

  constructor(session) {
    this.#session = session;
  }

  followAddress() {
    const { name, params } = readAddress();
    const [before, view] = [this.#view, Object.hasOwn(VIEWS, name) ? VIEWS[name] : overview];
    const isNewPlace = view !== before || ["id", "q", "after"].some((key) => params[key] !== this.#params[key]);
    [this.#view, this.#params] = [view, params];
    this.#data = this.#failure = this.#loading = null;
    byId("ask").close(); // its question was about the view that is going
    if (isNewPlace) byId("view").replaceChildren();
    showPlace(view.tab, view.title(params));
    this.load();
    this.draw();
    if (before && isNewPlace) {
      byId("content").focus({ preventScroll: true });
      scrollTo(0, 0);
    }
  }

  /** A slow view neither holds up the warnings nor is asked for again before it has answered. */
  keepFresh() {
    const isWanted = this.#failure ? !this.#failure.refused || this.#view.live : this.#view.live || !this.#data;
    if (isWanted && !this.#loading) this.load();
    this.draw();
  }

  async load() {
    if (!this.#session.stats) return;
    const loading = (this.#loading = this.#view.load(this.#session, this.#params));
    const [data, failure] = await loading.then((data) => [data, null], (failure) => [this.#data, failure]);
    if (loading !== this.#loading || this.#session.ended) return;
    [this.#data, this.#failure, this.#loading] = [data, failure, null];
    this.draw();
    if (failure && !(failure instanceof Failure)) throw failure;
  }

  draw() {
    const [session, view, params, root] = [this.#session, this.#view, this.#params, byId("view")];
    if (!session.stats) return;
    const hadFocus = root.contains(document.activeElement);
    const title = h(view === overview ? "h1.unseen" : "h1", view.title(params));
    show(
      root,
      h("div.head", { "data-key": "head" }, title, view.head?.(session, params)),
      this.#failure && h("p.notice.bad", { role: "alert", "data-key": "failure" }, this.#apology()),
      this.#data && h("div.stack", { "data-key": "body" }, view.body(session, params, this.#data)),
      !this.#data && !this.#failure && h("p.empty", { "data-key": "loading" }, "Loading…"),
    );
    if (hadFocus && !root.contains(document.activeElement)) byId("content").focus({ preventScroll: true });
  }

  #apology() {
    const { code, message } = this.#failure;
    if (code === "order_not_found") return "No order has this id. It must match exactly, in case too.";
    return `${this.#data ? "What follows may be out of date." : "This can't be shown."} ${message}`;
  }
}
