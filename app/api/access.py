"""What each route needs, all in one table. A route that is not in it cannot be made."""

from typing import NamedTuple


class Need(NamedTuple):
    roles: frozenset[str]
    action: str = ""  # its name in the activity, and for the console
    is_routine: bool = False  # programs do it all day, so it is listed only if a person does


def _act(action: str, *roles: str, is_routine: bool = False) -> Need:
    return Need(frozenset({"admin", *roles}), action, is_routine)


def _sale(action: str) -> Need:
    return _act(action, "shop", is_routine=True)


READ = Need(frozenset({"read", "support", "finance", "shop", "admin"}))

_READS = """
    orders orders/{id} orders/{id}/history orders/{id}/attempts orders/{id}/reminders
    held-orders failing-orders payments payments/{id} refunds events deliveries receivers
    search reports/daily reports/money reports/wrong-currency reports/time-to-pay
    reports/refunds-due exports/orders.csv exports/payments.csv exports/refunds.csv
    exports/money.csv stats pause activity
"""
NEEDS: dict[str, Need] = {
    **{f"GET /v1/{path}": READ for path in _READS.split()},
    "GET /metrics": READ,
    "POST /v1/session": READ,
    "POST /v1/orders": _sale("order.create"),
    "POST /v1/orders/batch": _sale("order.create"),
    "POST /v1/orders/{id}/attempts": _sale("attempt.register"),
    "POST /v1/orders/{id}/attempts/{attempt_id}/close": _sale("attempt.close"),
    "PUT /v1/orders/{id}/reminders/{name}": _sale("reminder.set"),
    "DELETE /v1/orders/{id}/reminders/{name}": _sale("reminder.drop"),
    "POST /v1/orders/{id}/pay": _sale("order.pay"),
    "POST /v1/orders/{id}/payments": _sale("payment.report"),
    "PATCH /v1/orders/{id}": _act("order.change", "shop", "support"),
    "POST /v1/orders/{id}/extend": _act("order.extend", "shop", "support"),
    "POST /v1/orders/{id}/cancel": _act("order.cancel", "shop", "support"),
    "POST /v1/orders/{id}/erase": _act("order.erase", "shop", "support"),
    "POST /v1/releases": _act("order.release", "support"),
    "POST /v1/payments": _act("payment.record", "shop"),
    "POST /v1/payments/{id}/accept": _act("payment.accept", "shop", "finance"),
    "POST /v1/payments/{id}/assign": _act("payment.assign", "shop", "finance"),
    "POST /v1/payments/{id}/dismiss": _act("payment.dismiss", "shop", "finance"),
    "POST /v1/payments/{id}/refunds": _act("refund.record", "shop", "finance"),
    "POST /v1/refunds/{id}/settle": _act("refund.settle", "shop", "finance"),
    "POST /v1/refunds/{id}/keep": _act("refund.keep", "shop", "finance"),
    "POST /v1/refunds/{id}/send": _act("refund.send", "shop", "finance"),
    "POST /v1/pause": _act("pause.start"),
    "DELETE /v1/pause": _act("pause.end"),
    "POST /v1/deliveries/replay": _act("webhook.replay"),
    "POST /v1/deliveries/{id}/replay": _act("webhook.replay"),
    "POST /v1/deliveries/discard": _act("webhook.discard"),
    "POST /v1/sweeps": _act("sweep.run", "sweep", is_routine=True),
}
# These depend on more than the route.
BULK_RELEASE = _act("order.release_many")
TAKE_AS_PAID = NEEDS["POST /v1/payments/{id}/accept"]  # by lowering an order's amount
SEE_RECEIVERS_PATHS = _act("")  # where tokens often sit


def actions_of(role: str) -> list[str]:
    needs = (*NEEDS.values(), BULK_RELEASE)
    return sorted({each.action for each in needs if each.action and role in each.roles})
