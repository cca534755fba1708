"""The page's languages, from gettext catalogues, and choosing one for a buyer."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from babel import Locale, UnknownLocaleError
from babel.messages.pofile import PoFileError, read_po
from fastapi import Request

from app.api.pages.countdown.words import FREE, PRICED, Words
from app.kit.errors import StartupError

_BUILT_IN = Path(__file__).parent / "locales"
_WISH = re.compile(r"\s*([a-z]+(?:[-_]\w+)*)\s*(?:;\s*q=([01](?:\.\d*)?)\s*)?", re.ASCII)


class Language(NamedTuple):
    code: str  # as its file is named, in lower case, such as de or pt-br
    locale: Locale
    priced: Words
    free: Words

    @property
    def tag(self) -> str:
        return "zh-Hans" if self.code == "zh" else tag_of(self.locale)


class Reader(NamedTuple):
    language: Language
    locale: Locale  # for amounts and times
    offered: Mapping[str, Language]


def tag_of(locale: Locale) -> str:
    return str(locale).replace("_", "-")


@cache
def languages(own_folder: Path | None) -> dict[str, Language]:
    """A shop's catalogue goes on top of ours, and a region's on top of its language's."""
    texts: dict[str, dict[str, str]] = {"en": {}}
    for folder in filter(None, (_BUILT_IN, own_folder)):
        for file in sorted(folder.glob("*.po")):
            texts.setdefault(file.stem.lower().replace("_", "-"), {}).update(_read(file))
    found = {}
    for code, own in texts.items():
        if (locale := _locale(code)) is None:
            raise StartupError(f"{code}.po names no language: call it as in nl.po or pt_BR.po")
        both = texts.get(locale.language, {}) | own
        found[code] = Language(code, locale, _translated(PRICED, both), _translated(FREE, both))
    return found


def _read(file: Path) -> dict[str, str]:
    try:
        with file.open(encoding="utf-8-sig") as lines:
            catalogue = read_po(lines, abort_invalid=True)
    except (OSError, ValueError, PoFileError) as error:
        raise StartupError(f"cannot read {file} ({error}): save it as a PO file in UTF-8") from None
    return {str(m.id): str(m.string) for m in catalogue if m.id and m.string and not m.fuzzy}


def _translated(words: Words, texts: Mapping[str, str]) -> Words:
    return {
        key: texts.get(each, each) if isinstance(each, str) else _translated(each, texts)
        for key, each in words.items()
    }


def reader_of(request: Request, offered: Mapping[str, Language]) -> Reader:
    """Go by `?lang=`, and then by Accept-Language. A buyer's own region writes the numbers."""
    asked = [*_best_first(request.query_params.get("lang", ""))]
    accepted = [*_best_first(request.headers.get("accept-language", ""))]
    codes = (code for each in (*asked, *accepted) for code in _codes(each))
    language = next((offered[code] for code in codes if code in offered), offered["en"])
    if asked:  # whoever has chosen a language expects its numbers, in their own region's form
        same = [each for each in (*asked, *accepted) if each.language == language.locale.language]
        accepted = sorted(same, key=lambda each: not each.territory)
    return Reader(language, next(iter(accepted), language.locale), offered)


def _codes(locale: Locale) -> tuple[str, str]:
    return f"{locale.language}-{locale.territory}".lower(), locale.language


def _best_first(wishes: str) -> Iterator[Locale]:
    matches = (_WISH.fullmatch(wish) for wish in wishes[:200].lower().split(","))
    weighed = [(match[1], float(match[2] or 1)) for match in matches if match]
    tags = (tag for tag, weight in sorted(weighed, key=lambda w: -w[1]) if weight > 0)
    return filter(None, map(_locale, tags))


@lru_cache(maxsize=256)
def _locale(tag: str) -> Locale | None:
    for each in (tag, re.split("[-_]", tag)[0]):
        with suppress(ValueError, UnknownLocaleError):
            return Locale.parse(each.replace("-", "_"))
    return None
