"""What the providers' settings are made of. docs/providers.md explains each setting."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import AfterValidator, Field
from pydantic_settings import BaseSettings

from app.kit.urls import check_http_url
from app.providers import keys


def like(pattern: str, remedy: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value.strip()):
            raise ValueError(remedy)
        return value.strip()

    return AfterValidator(check)


def list_like(pattern: str, remedy: str) -> AfterValidator:
    return like(rf"{pattern}(\s*,\s*{pattern})*,?", f"{remedy}, or a list of such with commas")


def each_key(load: Callable[[str], object]) -> AfterValidator:
    def check(value: str) -> str:
        for key in keys.split(value):
            load(key)
        return value

    return AfterValidator(check)


def items(setting: str | None) -> list[str]:
    """Split a list of ids or secrets."""
    return [each.strip() for each in (setting or "").split(",") if each.strip()]


def require(settings: BaseSettings, needed: Sequence[str], by: Sequence[str] = ()) -> None:
    """If any of these settings is given, all that are `needed` must be."""
    given = [name for name in (*needed, *by) if getattr(settings, name)]
    missing = [name for name in needed if not getattr(settings, name)]
    if given and missing:
        absent, present = (f"ORDERCLOCK_{name}".upper() for name in (missing[0], given[0]))
        raise ValueError(f"{absent} is missing: {present} needs it")


_ID = ("[A-Za-z0-9_]{1,64}", "must be letters, digits and _ only")

Base = Annotated[str, AfterValidator(check_http_url)]
Rate = Annotated[float, Field(ge=0.5, le=100_000, allow_inf_nan=False)]  # calls a second
PublicKeys = Annotated[str, each_key(keys.load_public_key)]
Id = Annotated[str, like(*_ID)]
Ids = Annotated[str, list_like(*_ID)]
