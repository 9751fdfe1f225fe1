"""How a query is read: as a photo, as words, as taught names, or as words with names among them."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import regex

from ..errors import ImageError, SettingError
from ..memory.names.stored import Name
from ..photos.images import IMAGE_SUFFIXES
from ..text.articles import article_for

MOST_CHARACTERS = 1000
_QUOTES = '"“”„'
_QUOTED = rf"[{_QUOTES}][^{_QUOTES}]*[{_QUOTES}]"
_IN_A_WORD = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]"  # these scripts put no space beside a name
_AFTER_ARTICLE = regex.compile(r"\b(?:an?|some) $", regex.IGNORECASE)
_AFTER_DETERMINER = regex.compile(r"\b(?:an?|some|the|my|our) $", regex.IGNORECASE)
_ONLY_JOINS_NAMES = regex.compile(r"(?:\W|\b(?:and|with)\b)*", regex.IGNORECASE)


@dataclass(frozen=True)
class Query:
    photo: Any = None
    words: str = ""  # with each name's kind in its place
    names: tuple[Name, ...] = ()

    def describe(self) -> str:
        if self.photo is not None:
            return f"photos like {self.photo if isinstance(self.photo, Path) else 'this one'}"
        names = " and ".join(name.text for name in self.names)
        parts = [f"the taught name{'s' * (len(self.names) > 1)} {names}"] * bool(names)
        return ", in ".join(parts + [f'"{self.words}"'] * bool(self.words))


def check_query(query: Any) -> None:
    if isinstance(query, str):
        if len(query) > MOST_CHARACTERS:
            raise SettingError(f"A query has {MOST_CHARACTERS:,} characters at most, and this one has {len(query):,}.")
        if not query.strip().strip(_QUOTES).strip():
            raise SettingError("The query is empty. Give words, a taught name or a photo.")
    if (file := _photo_file(query)) and not os.path.lexists(file):
        hint = " URLs aren't fetched: download the photo first." if "://" in str(query) else ""
        raise ImageError(f"The query is named like a photo, and there is no such file: {query}.{hint}")


def read_query(query: Any, names: Sequence[Name]) -> Query:
    check_query(query)
    if file := _photo_file(query):
        return Query(photo=file)
    if not isinstance(query, str):
        return Query(photo=query)
    text = _tidy(query)
    found: list[Name] = []
    longest_first = sorted(names, key=lambda name: -len(name.text))

    def in_place_of(match: regex.Match[str], with_kind: bool) -> str:
        if match.lastindex is None:  # in quotes
            return match[0][1:-1]
        name, before = longest_first[match.lastindex - 1], text[: match.start()]
        if match[0] != _tidy(name.text) and _AFTER_ARTICLE.search(before):  # "a rose" isn't Rose
            return match[0]
        found.append(name)
        kind = name.kind or "thing"
        return with_kind * (kind if _AFTER_DETERMINER.search(before) else f"{article_for(kind)} {kind}")

    whole = (rf"(?<!{_IN_A_WORD})({regex.escape(_tidy(name.text))})(?!{_IN_A_WORD})" for name in longest_first)
    pattern = regex.compile("|".join([_QUOTED, *whole]), regex.IGNORECASE | regex.V1)
    rest, words = (pattern.sub(lambda match, kept=kept: in_place_of(match, kept), text) for kept in (False, True))
    has_only_names = found and _ONLY_JOINS_NAMES.fullmatch(rest)
    return Query(words="" if has_only_names else words, names=tuple(dict.fromkeys(found)))


def _tidy(text: str) -> str:
    readable = text.encode(errors="replace").decode()  # a command line may hold bytes that are no text
    return " ".join(unicodedata.normalize("NFC", readable).replace("\u2019", "'").split())


def _photo_file(query: Any) -> Path | None:
    """A word stays a word, though a file or folder of that name lies here."""
    if isinstance(query, os.PathLike):
        return Path(query)
    if isinstance(query, str):
        file = Path(query)
        if file.suffix.lower() in IMAGE_SUFFIXES or ((file.suffix or file.name != query) and os.path.isfile(file)):  # noqa: PTH113
            return file
    return None
