"""An answer is described once, as a model. It gives both the OpenAPI schema and the JSON."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from operator import attrgetter
from types import UnionType
from typing import Annotated, Any, ClassVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field

from app.kit.times import format_time

View = dict[str, Any]  # an answer, ready to be encoded as JSON
Long = Annotated[int, Field(json_schema_extra={"format": "int64"})]


@dataclass(frozen=True)
class From:
    """Says where a field's value is, if not in the record's attribute of the same name."""

    path: str | None = ""  # with dots; empty for the record itself
    convert: Callable[[Any], Any] | None = None


NOT_IN_RECORD = From(None)  # None, unless it is given


def _as_it_is_sent(schema: dict[str, Any], model: "type[Answer]") -> None:
    """A field is always there, whatever its default, unless it is left out if it is None."""
    fields = schema["properties"]
    schema["required"] = [name for name in fields if name not in model.left_out_if_none]
    for name in schema["required"]:
        fields[name].pop("default", None)


class Answer(BaseModel):
    model_config = ConfigDict(json_schema_extra=_as_it_is_sent)

    left_out_if_none: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(cls, record: object = None, /, **given: object) -> View:
        """Read each field that is not `given` from a record. Times are written as RFC 3339.

        No model is built or validated, which would slow a create by a tenth.
        """
        return _renderer(cls, tuple(given))(record, given)


def one_of(values: Any, description: str = "", default: Any = ...) -> Any:
    """Document today's values without closing the set, so that generated clients survive more."""
    listed = ", ".join(f"`{value}`" for value in values.__args__)
    return Field(
        default,
        description=f"{description} One of {listed}.".strip(),
        examples=[values.__args__[0]],
    )


@cache
def _renderer(model: type[Answer], given: tuple[str, ...]) -> Callable[[object, View], View]:
    paths, whole, converters = {}, [], {}
    for name, field in model.model_fields.items():
        source = next((each for each in field.metadata if isinstance(each, From)), From(name))
        if name not in given and source.path is not None:
            if source.path:
                paths[name] = source.path
            else:
                whole.append(name)
        if convert := source.convert or _converter(field.annotation):
            converters[name] = convert

    blank = dict.fromkeys(model.model_fields)  # so that each field has its place in the JSON
    # With two more names it returns a tuple, however few the paths are.
    read = attrgetter(*paths.values(), "__class__", "__class__")
    # An event from before the order's end holds NULL for its flags.
    flags = [name for name, field in model.model_fields.items() if field.annotation is bool]

    def render(record: object, values: View) -> View:
        view = blank.copy()
        view.update(zip(paths, read(record), strict=False))
        for name in whole:
            view[name] = record
        view |= values
        for name, convert in converters.items():
            if (value := view[name]) is not None:
                view[name] = convert(value)
        for name in flags:
            view[name] = bool(view[name])  # and SQLite answers 0 or 1
        for name in model.left_out_if_none:
            if view[name] is None:
                del view[name]
        return view

    return render


def _converter(kind: Any) -> Callable[[Any], Any] | None:
    if get_origin(kind) in (Union, UnionType):  # with None
        return _converter(get_args(kind)[0])
    if get_origin(kind) is list and (convert := _converter(get_args(kind)[0])):
        return lambda items: [convert(item) for item in items]
    if isinstance(kind, type) and issubclass(kind, Answer):
        return lambda value: value if isinstance(value, dict) else kind.of(value)
    return format_time if kind is datetime else None
