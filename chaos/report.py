"""What a run prints at its end."""

from collections import Counter
from collections.abc import Mapping, Sequence

from chaos.checker import Findings
from chaos.dealer import Dealer
from chaos.gauges import Trend
from chaos.patient_shop import PatientShop
from chaos.provider import BEHIND_THE_HOOK, STRIPE
from chaos.rig import Rig
from chaos.stream import FLASH_PREFIX, ORDER_PREFIX
from chaos.upgrade import Upgrade
from tests.support.audit import Promise
from tests.support.records import Listing, Order

EXAMPLES = 5
_SOURCES = {ORDER_PREFIX: "from single buyers", FLASH_PREFIX: "in the flash sale"}


def show_traffic(rig: Rig, shop: PatientShop, findings: Findings) -> None:
    listing = findings.listing
    endings = Counter(order.cancel_reason or order.status for order in listing.orders)
    outcomes = Counter(payment.outcome for payment in listing.payments)
    unknown = sum(n for status, n in shop.statuses.items() if not 200 <= status < 500)
    print(f"\nOrders: {_breakdown(endings)}")
    _show_mix(rig, shop, listing)
    print(f"Payments: {_breakdown(outcomes)}; {len(rig.provider.ledger):,} from the provider")
    print(f"Calls to Stripe: {_breakdown(rig.provider.requests)}")
    if rig.has_hook:
        print(
            f"Confirm hook: {len(rig.hook.ledger):,} payments, of which "
            f"{rig.hook.taken_while_down:,} while the shop was down; {rig.hook.requests:,} calls"
        )
    print(f"Pauses: {len(shop.history.pauses)}")
    print(f"Writes: {shop.statuses.total():,}, of which {unknown:,} had to be sent again")
    print(f"Events: {_breakdown(Counter(event.type for event in listing.events))}")
    print(f"Webhooks: {rig.inbox.requests:,}")
    print(f"Stock: {rig.inbox.shipped.total():,} shipped, {rig.inbox.released.total():,} released")

    checked_out = {checkout.order_id for checkout in rig.provider.checkouts.values()}
    timeouts = [order for order in listing.orders if order.cancel_reason == "timeout"]
    for name, has_checkout in (("Lateness", False), ("Lateness with a checkout to close", True)):
        if late := sorted(o.lateness for o in timeouts if (o.id in checked_out) == has_checkout):
            median, p99 = late[len(late) // 2], late[len(late) * 99 // 100]
            print(f"{name}: median {median:.3f} s, p99 {p99:.3f} s, worst {late[-1]:.3f} s")
    if last := max(timeouts, key=lambda order: order.lateness, default=None):
        print(f"Latest: {last.id}, due at {last.expires_at:%H:%M:%S}")  # to find among the faults


def _show_mix(rig: Rig, shop: PatientShop, listing: Listing) -> None:
    """An order has one source, and any number of features."""
    sources = Counter(
        _SOURCES.get(order.id[: order.id.index("-") + 1], "placed by faults and checks")
        for order in listing.orders
    )
    for source, count in sources.most_common():
        print(f"{count:10,}  {source}")

    def with_event(kind: str) -> list[Order]:
        return [e.data.order for e in listing.events if e.type == kind and e.data.order]

    def with_checkout(provider: str) -> set[str]:
        attempts, checkouts = shop.history.attempts, rig.provider.checkouts
        return {id_ for name, id_ in attempts.items() if checkouts[name].provider == provider}

    features = {
        "with a checkout": {*shop.history.attempts.values()},
        "with a checkout at Stripe": with_checkout(STRIPE),
        "with a checkout behind the close hook": with_checkout(BEHIND_THE_HOOK),
        "with a slow debit": {c.order_id for c in rig.provider.checkouts.values() if c.was_slow},
        "with a near miss": rig.near_misses,
        "with a refund that was sent": {r.checkout.order_id for r in rig.provider.refunds},
        "that the confirm hook answered for": {*rig.hook.said_unpaid, *rig.hook.said_paid},
        "paid at the shop": rig.hook.ledger.keys(),
        "extended": {order.id for order in with_event("order.extended")},
        "changed": {order.id for order in with_event("order.updated")},
        "free": {order.id for order in with_event("order.created") if not order.amount},
        "with reminders": {order_id for order_id, _ in shop.history.reminders},
        "with an order.held event": {order.id for order in with_event("order.held")},
        "named in a release": shop.history.released,
        "flagged": {o.id for o in listing.orders if o.attempts_unverified or o.unconfirmed},
    }
    print("Among them:")
    for feature, ids in features.items():
        print(f"{len(ids):10,}  {feature}")


def show_upgrade(upgrade: Upgrade, dealer: Dealer, listing: Listing) -> None:
    created = [e.timestamp for e in listing.events if e.type == "order.created" and e.timestamp]
    print(f"\n{'Upgrade, and the totals by then':36}{'orders':>10}{'faults':>8}")
    for step, at in upgrade.steps:
        orders, faults = (sum(each <= at for each in times) for times in (created, dealer.hit_at))
        print(f"{step:36}{orders:10,}{faults:8,}")


def show_faults(dealer: Dealer) -> None:
    print(
        f"\nFaults: {dealer.hits.total()}, of which {dealer.overlaps} began during another; "
        f"{dealer.misses} more missed their moment"
    )
    for name, count in dealer.hits.items():
        print(f"{count:6}  {name}")


def show_trends(trends: Sequence[Trend]) -> None:
    print(f"\n{'Medians':24}{'early':>8}{'late':>8}{'limit':>8}")
    for trend in trends:
        print(f"{trend.name:24}{trend.early:8.1f}{trend.late:8.1f}{trend.limit:8.1f}")


def verdicts(findings: Findings, trends: Sequence[Trend]) -> dict[str, list[str]]:
    """Return each thing that must hold, with the cases in which it did not."""
    promises: dict[str, list[str]] = {promise: [] for promise in Promise}
    for promise, order_id, detail in findings.breaches:
        promises[promise].append(f"{order_id}: {detail}" if order_id else detail)
    grown = [f"{t.name} went from {t.early:.1f} to {t.late:.1f}" for t in trends if not t.is_flat]
    return {**promises, **findings.troubles, "gauges flat": grown}


def show_verdicts(cases: Mapping[str, Sequence[str]]) -> None:
    print()
    for name, failures in cases.items():
        print(f"{name}: BROKEN, {len(failures):,} times" if failures else f"{name}: kept")
        for failure in failures[:EXAMPLES]:
            print(f"    {failure}")


def _breakdown(counts: Counter[str]) -> str:
    return f"{counts.total():,} ({', '.join(f'{n:,} {name}' for name, n in counts.most_common())})"
