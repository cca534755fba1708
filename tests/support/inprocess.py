"""Helpers for tests that drive a Service directly."""

from app.db.sql import Sql
from app.orders.models import Draft
from app.orders.store import listing, lookups
from app.settings import Settings
from tests.support.waiting import eventually


class _GivenSettings(Settings):
    """Reads neither the environment nor a .env file."""

    @classmethod
    def settings_customise_sources(cls, settings_cls, init_settings, **_):
        return (init_settings,)


def settings_for(database_url, **settings):
    return _GivenSettings(database_url=database_url, **settings)


def without_sweeper(service):
    """Return a worker's loops with no safety net, so that only a timer can end an order."""
    return [loop for loop in service.worker_loops() if loop.name != "sweeper"]


async def create(service, *ids, amount=1000, currency="USD", **deadline):
    """Create orders. `expires_in` and `expires_at` are in milliseconds."""
    drafts = [Draft(id_, amount, currency, **deadline) for id_ in ids]
    return [each.order for each in await service.creator.register_all(drafts)]


async def read(service, order_id):
    async with service.database.reading() as session:
        return await lookups.orders.find(session, id=order_id)


async def listed(service, table, **filters):
    async with service.database.reading() as session:
        of_table = getattr(listing, table.name)
        return (await of_table.page(session, listing.Filters(filters), None, 100_000))[0]


async def ended(service, *ids, seconds=10):
    """Wait for orders to end, and return them."""

    async def all_ended():
        async with service.database.reading() as session:
            orders = await lookups.orders.find_all(session, "id", ids)
        return all(order.status != "pending" for order in orders) and orders

    return await eventually(all_ended, seconds)


async def past(service, moment):
    """Wait until the database's clock has passed a time."""

    async def has_passed():
        return await service.database.now() > moment

    await eventually(has_passed)


async def events(service, **filters):
    return (await service.feed.read_page(None, 100_000, **filters))[0]


async def execute(service, text, **values):
    async with service.database.transaction() as session:
        return await session.run(Sql(text), **values)
