"""What the contract says of one order, for state machines to hold the rules against."""

from app.orders.models import HoldLimits

PRICE, DEADLINE, LONGEST = 10, 10, 30
GRACE = 5
HOLDS = HoldLimits(default=DEADLINE, longest=LONGEST, grace=GRACE)


class Model:
    """The contract at its plainest: where each payment's money stands."""

    def __init__(self):
        self.status, self.reason, self.deadline = "pending", None, DEADLINE
        self.kept = {}  # payment -> amount
        self.owed = {}  # payment -> (amount, currency, reason)
        self.closed = {}  # payment -> whether its refund was settled or kept
        self.price = PRICE
        self.open = {}  # checkout -> what its provider last said, and when
        self.processing = set()
        self.unverified = self.unconfirmed = self.hook = self.held = False
        self.pause_ends = 0

    def due_at(self):
        return max(self.deadline, self.pause_ends)

    def lets_go(self, name):
        said, at = self.open[name] or (None, 0)
        since = {"not_begun": self.due_at(), "open": self.due_at() + GRACE}
        return name not in self.processing and said in since and at >= since[said]

    def look(self, now, unpaid_as_of=None):
        """Time out if overdue, once nobody is left to ask."""
        if self.status != "pending" or now < self.deadline:
            self.held = False
            return
        is_confirmed = not self.hook or (unpaid_as_of is not None and unpaid_as_of >= self.due_at())
        is_free = is_confirmed and all(map(self.lets_go, self.open))
        if now < self.due_at():
            self.held = self.held and not is_free
        elif is_free:
            self.time_out()
        else:
            self.held = True

    def release(self, now):
        if self.status == "pending" and now >= self.due_at():
            self.unconfirmed = self.hook
            self.time_out()

    def time_out(self):
        self.unverified = any(not self.lets_go(n) or self.open[n][0] == "open" for n in self.open)
        self.cancel("timeout")

    def is_running(self, now):
        return now < self.due_at()

    def is_in_time(self, paid_at):
        return self.status == "pending" and (paid_at <= self.due_at() or bool(self.open))

    def unpaid(self):
        return self.price - sum(self.kept.values())

    def why_not_changed(self, now, price, deadline, is_stale):
        """A deadline of now means "end it now"."""
        if self.status != "pending":
            return "order_closed"
        if is_stale:
            return "version_conflict"
        if price < sum(self.kept.values()):
            return "amount_below_received"
        if deadline not in (now, self.deadline):
            if deadline > self.deadline and not (self.held or self.is_running(now)):
                return "deadline_passed"
            if not now < deadline <= LONGEST:
                return "invalid"
        return None

    def change(self, price, deadline):
        self.price, self.deadline = price, deadline
        if self.kept and not self.unpaid():
            self.status = "paid"

    def cancel(self, reason):
        self.status, self.reason = "cancelled", reason
        self.owed |= {name: (amount, "USD", "incomplete") for name, amount in self.kept.items()}
        self.kept = {}

    def receive(self, name, amount, currency, paid_at):
        if currency != "USD":
            outcome = reason = "wrong_currency"
        elif self.status == "paid":
            outcome = reason = "duplicate"
        elif not (
            self.is_in_time(paid_at) or ((self.hook or self.held) and self.status == "pending")
        ):
            if self.status == "pending":
                self.cancel("timeout")
            in_time = self.reason == "timeout" and paid_at <= self.deadline
            outcome, reason = "late", "reported_late" if in_time else "late"
        else:
            self.kept[name] = min(amount, self.unpaid())
            amount, reason = amount - self.kept[name], "excess"
            outcome = "partial" if self.unpaid() else "paid"
            self.status = "paid" if outcome == "paid" else "pending"
        if amount:
            self.owed[name] = (amount, currency, reason)
        return outcome
