"""What a file adds up to, shown so that a slip in units or time zone is seen."""

from collections import Counter
from decimal import Decimal

from app.kit.currencies import EXPONENTS
from app.kit.times import END_OF_TIME, MINUTE, SECOND, format_time
from app.orders.models import Draft
from app.tools.transfer.faults import counted


class Summary:
    def __init__(self, default_hold: int) -> None:
        self._default_hold = default_hold
        self._totals: Counter[str] = Counter()
        self._earliest, self._latest = END_OF_TIME, -1
        self._defaults = 0

    def add_amount(self, draft: Draft) -> None:
        self._totals[draft.currency] += draft.amount

    def add_deadline(self, draft: Draft, now: int) -> None:
        deadline = draft.expires_at
        if deadline is None:
            self._defaults += draft.expires_in is None
            deadline = now + (self._default_hold if draft.expires_in is None else draft.expires_in)
        self._earliest, self._latest = min(self._earliest, deadline), max(self._latest, deadline)

    def lines(self) -> list[str]:
        lines = [
            f"{currency} {Decimal(total).scaleb(-EXPONENTS.get(currency, 0)):f} in all."
            for currency, total in sorted(self._totals.items())
        ]
        if self._earliest <= self._latest:
            first, last = format_time(self._earliest), format_time(min(self._latest, END_OF_TIME))
            lines.append(f"Deadlines of the new orders: from {first} to {last}.")
        if self._defaults:
            hold = self._default_hold
            span = f"{hold / SECOND:.15g}s" if hold % MINUTE else f"{hold // MINUTE}m"
            lines.append(
                f"{counted(self._defaults, 'row')} took the default hold, {span} from now, "
                "for lack of a deadline. --hold counts from each row's created_at instead."
            )
        return lines
