// Showing the view that the address names, and keeping its data fresh.
//
// A view has a `tab`, and functions that are each given the session and the address's parameters:
// `title`, `load` for its data, `head` for what needs no data, and `body`, which gets the data too.
// If `isLive` says so, it is loaded again every few seconds. The others stand still while they are read.

import { activity } from "./activity/view.js";
import { held } from "./held/view.js";
import { order } from "./order/view.js";
import { failing, orders } from "./orders/view.js";
import { overview } from "./overview/view.js";
import { payments, unmatched } from "./payments/view.js";
import { refunds } from "./refunds/view.js";
import { reports } from "./reports/view.js";
import { search } from "./search/view.js";
import { readAddress } from "./shared/address.js";
import { Failure } from "./shared/api.js";
import { dropQuestion } from "./shared/ask.js";
import { byId, h, show } from "./shared/dom.js";
import { focusOn, keepFocus } from "./shared/focus.js";
import { showPlace } from "./shared/navigation.js";
import { webhooks } from "./webhooks/view.js";

const VIEWS = { overview, orders, order, held, failing, search, refunds, unmatched, payments, webhooks, reports, activity };

export class Router {
  #session;
  #view;
  #params;
  #data;
  #failure;
  #loading = null; // the request whose answer counts
  #rowToFocus = null; // a selector, until the rows have come

  constructor(session) {
    this.#session = session;
  }

  followAddress() {
    const { name, params } = readAddress();
    const [before, view] = [this.#view, Object.hasOwn(VIEWS, name) ? VIEWS[name] : overview];
    const isNewPlace = view !== before || ["id", "q"].some((key) => params[key] !== this.#params[key]);
    const isNewPage = !isNewPlace && params.after !== this.#params.after && !document.activeElement.closest(".filters");
    const cameFrom = before === order && `tr[data-key="${CSS.escape(this.#params.id)}"]`;
    [this.#view, this.#params, this.#rowToFocus] = [view, params, isNewPage ? ".paged tbody tr" : cameFrom];
    this.#data = this.#failure = this.#loading = null;
    dropQuestion(); // it was about the view that is going
    if (isNewPlace) byId("view").replaceChildren();
    showPlace(view.tab, view.title(params));
    if (before && (isNewPlace || isNewPage)) {
      focusOn(byId("content"));
      scrollTo(0, 0);
    }
    this.load();
    this.draw();
  }

  /** A slow view neither holds up the warnings nor is asked for again before it has answered. */
  keepFresh() {
    const isWanted = this.#view.isLive?.(this.#params) || (this.#failure ? !this.#failure.refused : !this.#data);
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
    const title = h(view === overview ? "h1.unseen" : "h1", view.title(params));
    show(
      root,
      h("div.head", { "data-key": "head" }, title, view.head?.(session, params)),
      this.#failure && h("p.notice.bad", { role: "alert", "data-key": "failure" }, this.#apology()),
      this.#data && h("div.stack", { "data-key": "body" }, view.body(session, params, this.#data)),
      !this.#data && !this.#failure && h("p.empty", { "data-key": "loading" }, "Loading…"),
    );
    keepFocus();
    if (!this.#data) return;
    const row = this.#rowToFocus && document.activeElement === byId("content") && root.querySelector(this.#rowToFocus);
    if (row) focusOn(row, {});
    this.#rowToFocus = null;
  }

  #apology() {
    return `${this.#data ? "What follows may be out of date." : "This can't be shown."} ${this.#failure.message}`;
  }
}
