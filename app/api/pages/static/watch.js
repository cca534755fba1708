// Follows one order's status, and keeps its deadline on the monotonic clock. The device's date and
// time may be hours off, so they are never compared with the server's.

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const REQUEST_LIMIT = 8 * SECOND;

export class Watch {
  constructor(url, status, onChange) {
    this.url = url;
    this.status = status;
    this.onChange = onChange;
    this.failures = 0;
    this.mayHaveSlept = false; // since the server's last answer
    this.lookedAt = this.changedAt = this.tickedAt = performance.now();
    this.clockGap = clockGap();
    // The server read its clock just before the page's first byte, maybe long before this runs.
    const [navigation] = performance.getEntriesByType("navigation");
    this.deadline = (navigation?.responseStart || performance.now()) + status.remaining_ms;
  }

  get open() {
    return this.status.status === "pending";
  }

  get remaining() {
    return this.deadline - performance.now();
  }

  // The time may be up, or the deadline may have moved, and the server can't be asked which.
  get isUnsure() {
    return this.failures > 0 && this.status.remaining_ms > 0 && (this.mayHaveSlept || this.remaining <= 0);
  }

  start() {
    const wake = () => {
      this.countSleep();
      if (document.hidden) return;
      this.lookedAt = performance.now();
      this.ask();
    };
    document.addEventListener("visibilitychange", wake);
    addEventListener("online", wake);
    addEventListener("pageshow", (event) => event.persisted && wake());
    // A device can sleep with the page in view, and fire no event.
    setInterval(() => {
      const late = !document.hidden && performance.now() - this.tickedAt > 2 * SECOND;
      this.tickedAt = performance.now();
      if (this.countSleep() || late) wake();
    }, SECOND);
    this.schedule();
  }

  // The monotonic clock may stand still during a sleep, and the wall clock does not. But someone may
  // only have set that one, so it is no more than a reason to ask.
  countSleep() {
    const gained = clockGap() - this.clockGap;
    this.clockGap += gained;
    this.mayHaveSlept ||= gained > SECOND;
    return Math.abs(gained) > SECOND;
  }

  async ask() {
    clearTimeout(this.timer);
    this.request?.abort(); // its answer may be from before a sleep
    const request = (this.request = new AbortController());
    const limit = setTimeout(() => request.abort(), REQUEST_LIMIT);
    const sent = performance.now();
    const status = await fetchStatus(this.url, request.signal);
    clearTimeout(limit);
    if (request !== this.request) return;

    this.countSleep(); // now, or it would cast doubt on the server's own answer
    this.failures = status ? 0 : this.failures + 1;
    if (status) this.accept(status, sent, performance.now());
    this.onChange();
    this.schedule();
  }

  accept(status, sent, received) {
    this.mayHaveSlept = false;
    if (["status", "received", "due_back"].some((name) => status[name] !== this.status[name])) this.changedAt = received;
    this.status = { ...this.status, ...status }; // a missing order keeps its last terms
    if (!this.open) return;
    // The server read its clock between `sent` and `received`. An estimate that fits is kept, so
    // that a slow answer never makes the digits jump.
    const [earliest, latest] = [sent + status.remaining_ms, received + status.remaining_ms];
    if (status.remaining_ms === 0) {
      this.deadline = Math.min(this.deadline, latest);
    } else if (this.deadline < earliest || this.deadline > latest) {
      this.deadline = (earliest + latest) / 2;
    }
  }

  schedule() {
    if (!this.open && !this.awaitsMoney) return;
    // Both are spread, because a sale's pages open together and run out together.
    const pause = this.pause() * (0.8 + 0.2 * Math.random());
    const atZero = this.open && this.remaining > 0 ? this.remaining + 100 + 400 * Math.random() : Infinity;
    this.timer = setTimeout(() => this.ask(), Math.min(pause, atZero));
  }

  // Money can still come for a cancelled order, and go back. After an hour, only waking asks.
  get awaitsMoney() {
    const mayMove = this.status.status === "cancelled" || Boolean(this.status.due_back);
    return mayMove && performance.now() - Math.max(this.changedAt, this.lookedAt) < HOUR;
  }

  pause() {
    if (document.hidden) return MINUTE;
    if (!this.open) return (performance.now() - this.changedAt < 5 * MINUTE ? 15 : 60) * SECOND;
    if (this.failures > 0) return Math.min(2 ** (this.failures - 1), 15) * SECOND;
    // A buyer who has just come (back) to the page may well have just paid.
    const hasJustCome = performance.now() - this.lookedAt < MINUTE;
    if (this.status.paused) return 5 * SECOND; // its button must go soon after the pause
    // A held order can wait for days.
    if (this.status.payment_processing || this.remaining < -3 * MINUTE) return (hasJustCome ? 5 : 30) * SECOND;
    if (this.remaining <= 0) return this.remaining > -10 * SECOND ? SECOND : 3 * SECOND;
    if (this.remaining < MINUTE || hasJustCome) return 2 * SECOND;
    return this.remaining < HOUR ? 5 * SECOND : 30 * SECOND;
  }
}

// Resolves to null for anything but orderclock's own answer, such as a proxy's error page.
async function fetchStatus(url, signal) {
  try {
    const response = await fetch(url, { cache: "no-store", signal });
    const body = await response.json();
    if (body.code === "order_not_found") return { status: "missing" };
    return response.ok && Number.isFinite(body.remaining_ms) ? body : null;
  } catch {
    return null;
  }
}

function clockGap() {
  return Date.now() - performance.now();
}
