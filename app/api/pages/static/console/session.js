// The time from sign-in to sign-out: it knows who is here, and keeps asking how things stand.

import { Router } from "./router.js";
import { readAddress } from "./shared/address.js";
import { Failure, call } from "./shared/api.js";
import { showBadges } from "./shared/navigation.js";
import { showPause } from "./shared/pause.js";
import { showSilence, showStanding } from "./shared/verdict.js";

// Counted from the answer, so that the API's own 2 s of caching are over when we ask again.
const REST_MS = 2000;
const WRITE_PATIENCE_SECONDS = 15;

export class Session {
  ended = false;
  stats; // the last answer
  pause = { paused: false };
  ticked = new Map(); // the refunds that are selected, on any page
  #onRefused;
  #router = new Router(this);
  #timer;
  #asked = 0;
  #lastHeard;

  constructor(caller, onRefused) {
    this.caller = caller;
    this.#onRefused = onRefused;
    this.#router.followAddress();
  }

  /** Whether the caller's role allows any of these actions, such as "order.cancel". */
  may(...actions) {
    return actions.some((action) => this.caller.may.includes(action));
  }

  end() {
    this.ended = true;
    clearTimeout(this.#timer);
  }

  async call(path, options) {
    try {
      return await call(path, options);
    } catch (failure) {
      if (failure.status === 401 && !this.ended) this.#onRefused();
      throw failure;
    }
  }

  write(path, body, method = "POST") {
    return this.call(path, { method, body, patience: WRITE_PATIENCE_SECONDS });
  }

  followAddress() {
    this.#router.followAddress();
    this.poll();
  }

  /** Show what is already known again, as after a row was ticked. */
  redraw() {
    this.#router.draw();
  }

  /** Ask for everything again, as after an action. */
  refresh() {
    this.#router.load();
    return this.poll();
  }

  /** Ask how things stand now, and again after each rest. */
  async poll() {
    clearTimeout(this.#timer);
    const ticket = ++this.#asked;
    const overtaken = () => this.ended || ticket !== this.#asked;
    const minutes = readAddress().params.minutes === "60" ? 60 : 15;
    try {
      const stats = await this.call("stats", { query: { minutes } });
      // Each such call counts in the latency that the page shows, so an idle page makes none.
      const mayBePaused = this.pause.paused || stats.warnings.some(({ code }) => code === "paused");
      const pause = mayBePaused ? await this.call("pause") : this.pause;
      if (!overtaken()) this.#show(stats, pause);
    } catch (failure) {
      if (!overtaken()) showSilence(failure, this.#lastHeard);
      if (!(failure instanceof Failure)) throw failure;
    } finally {
      if (!overtaken()) this.#timer = setTimeout(() => this.poll(), REST_MS);
    }
  }

  #show(stats, pause) {
    Object.assign(this, { stats, pause });
    this.#lastHeard = Date.now();
    showStanding(stats, pause);
    showPause(this);
    showBadges(stats);
    this.#router.keepFresh();
  }
}
