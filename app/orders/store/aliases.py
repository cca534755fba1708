"""A payment can have several names, as a PayPal order and its capture do. Any of them finds it.

Each alias points to the main name, under which the provider tells of refunds and makes them. The
payment itself keeps whichever name it was first recorded under.
"""

from collections.abc import Sequence

from app.db.base import Database, Session
from app.db.sql import Sql, records
from app.orders.models import Name
from app.orders.money import Payment
from app.orders.store import lookups

_ADD = Sql(f"""
    INSERT INTO payment_aliases (provider, alias, reference)
    SELECT provider, reference, :main FROM {records(Name)} WHERE true ON CONFLICT DO NOTHING
""")
_OF_THE_SAME_PAYMENTS = Sql("""
    SELECT provider, reference, alias FROM payment_aliases
    WHERE provider = ANY(:providers) AND reference = ANY(ARRAY(
        SELECT reference FROM json_to_recordset(:names) AS t(reference text)
        UNION ALL SELECT reference FROM payment_aliases
        WHERE provider = ANY(:providers) AND alias = ANY(:references)
    ))
""")


async def add(database: Database, main: Name, aliases: Sequence[str]) -> None:
    """Call it before the money is recorded, so that whoever has its order's lock next knows."""
    if rows := [Name(main.provider, each) for each in aliases if each != main.reference]:
        await database.write(_ADD, rows=rows, main=main.reference)


async def all_names(session: Session, names: Sequence[Name]) -> dict[Name, list[Name]]:
    """Return every name of each one's payment, with the main one first."""
    found = {name: [name] for name in names}
    if names:
        providers, references = list({n.provider for n in names}), [n.reference for n in names]
        for provider, main, alias in await session.run(
            _OF_THE_SAME_PAYMENTS, providers=providers, references=references, names=names
        ):
            group = found.setdefault(Name(provider, main), [Name(provider, main)])
            group.append(Name(provider, alias))
            found[Name(provider, alias)] = group
    return {name: found[name] for name in names}


async def main_name(session: Session, name: Name) -> Name:
    return (await all_names(session, [name]))[name][0]


async def find_payments(session: Session, groups: dict[Name, list[Name]]) -> dict[Name, Payment]:
    """Return the payment of each name, given `all_names`."""
    found = await lookups.payments.find_named(session, [n for g in groups.values() for n in g])

    def is_dismissed(name: Name) -> bool:
        return found[name].outcome == "dismissed"

    return {
        name: found[known[0]]
        for name, group in groups.items()
        if (known := sorted((each for each in (name, *group) if each in found), key=is_dismissed))
    }


async def find_payment(session: Session, name: Name) -> Payment | None:
    return (await find_payments(session, await all_names(session, [name]))).get(name)


async def recorded_as(session: Session, name: Name) -> list[Payment]:
    """Return the payments on record under any name of this one. More than one is a mistake."""
    group = (await all_names(session, [name]))[name]
    found = await lookups.payments.find_named(session, group)
    return [each for each in found.values() if each.outcome != "dismissed"]
