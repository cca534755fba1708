"""The `keys` commands. They need only the database."""

from typing import TYPE_CHECKING, Annotated, get_args

import typer

from app.cli.operating import (
    FOUND_TROUBLE,
    AsJson,
    aligned,
    conclude,
    fail,
    note_act,
    with_database,
)
from app.kit.times import format_time
from app.orders.errors import Invalid

if TYPE_CHECKING:
    from app.db.base import Database

keys = typer.Typer(help="Give each person and program a key of its own.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="Whose it is. Events and the activity show this.")]


@keys.command()
def create(
    name: Name,
    role: Annotated[str, typer.Option(help="read, support, finance, shop or admin.")],
    as_json: AsJson = False,
) -> None:
    """Make a key, and print it, once, as the last line."""
    from app.people.keys import Role, create_key

    if not (chosen := [each for each in get_args(Role) if each == role]):
        raise typer.BadParameter(f"choose one of {', '.join(get_args(Role))}", param_hint="--role")

    async def run(database: "Database") -> str:
        key = await create_key(database, name, chosen[0])
        await note_act(database, "key.create", subject=f"{name} ({role})")
        return key

    try:
        key = with_database(run, as_json)
    except Invalid as error:
        fail(f"the name {name!r} {error.message}", as_json, FOUND_TROUBLE)
    lines = [f"This is the key of {name}, with the role {role}. It is not shown again.", key]
    conclude(True, {"name": name, "role": role, "key": key}, lines, as_json)


@keys.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the named keys, without the keys themselves."""
    from app.people.keys import list_keys

    rows = [
        (k.name, k.role, format_time(k.created_at), k.revoked_at and format_time(k.revoked_at))
        for k in with_database(list_keys, as_json)
    ]
    lines = [(*row[:2], f"made {row[2]}", f"revoked {row[3]}" if row[3] else "") for row in rows]
    listed = [dict(zip(("name", "role", "created_at", "revoked_at"), r, strict=True)) for r in rows]
    conclude(True, {"keys": listed}, aligned(lines) or ["There is no named key."], as_json)


@keys.command()
def revoke(name: Name, as_json: AsJson = False) -> None:
    """End a key and its sessions, within 5 s on every process."""
    from app.people.keys import revoke_key

    async def run(database: "Database") -> bool:
        if was_valid := await revoke_key(database, name):
            await note_act(database, "key.revoke", subject=name)
        return was_valid

    if not with_database(run, as_json):
        fail(f"{name!r} has no valid key: see `orderclock keys list`", as_json, FOUND_TROUBLE)
    conclude(True, {"name": name}, [f"The key of {name} is revoked."], as_json)
