"""A taught name in a saved caption refers to its thing, so it follows when the name changes."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Protocol

import regex

from .articles import article_for
from .kinds import is_known, terms
from .noun_phrases import ADJECTIVES, BETWEEN_PHRASES, SINGLE, is_verb

_SPACED = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}]]"  # in the others a word may touch the next
_LAST_WORD, _NEXT_WORD = regex.compile(r"(?r)(\w+) $"), regex.compile(r" (\w+)")
_SENTENCE_START = regex.compile(r"(?r)(?:^|[.!?]\s|\n)\W*$")
_ARTICLES, _ALSO_WORDS = terms("a an the"), terms("will may bill mark pat chase hope joy lucky sunny shadow spot")


class Named(Protocol):
    @property
    def text(self) -> str: ...

    @property
    def kind(self) -> str | None: ...


def folded(text: str) -> str:
    """Case doesn't tell two names apart, and neither does the way that an accent was typed."""
    return unicodedata.normalize("NFC", text.strip().casefold())


def mentions_name(caption: str, name: str) -> bool:
    return any(references(caption, name))


def references(caption: str, name: str) -> Iterator[regex.Match[str]]:
    """The places of the name, in any case. "A ginger cat" and "Rex Harrison" refer to neither Ginger nor Rex."""
    is_word = is_known(folded(name)) or folded(name) in ADJECTIVES | BETWEEN_PHRASES | _ALSO_WORDS
    for found in _pattern(name).finditer(caption):
        before = last[1].lower() if (last := _LAST_WORD.search(caption, 0, found.start())) else ""
        after = following[1] if (following := _NEXT_WORD.match(caption, found.end())) else ""
        is_respelled = found[0].islower() and not name.islower()
        is_first = _SENTENCE_START.search(caption, 0, found.start())
        describes = after.islower() and after not in BETWEEN_PHRASES and not is_verb(after) and is_known(after)
        is_described = before in SINGLE or before in ADJECTIVES
        if is_word and (is_respelled or (describes and is_first) or (is_described and found[0].islower())):
            continue
        has_surname = after.istitle() and len(after) > 1 and not caption.istitle() and not name.endswith(".")
        if not has_surname and not (is_respelled and before in _ARTICLES):
            yield found


@lru_cache(maxsize=2048)
def _pattern(name: str) -> regex.Pattern[str]:
    forms = "|".join(regex.escape(unicodedata.normalize(form, name)) for form in ("NFC", "NFD"))
    return regex.compile(rf"(?V1i)(?<!{_SPACED}-?)(?:{forms})(?!-?{_SPACED})")


def updated(caption: str, old: Named, new: Named | None) -> str:
    """After a rename. Without `new`, the kind takes the name's place: "Rex asleep" becomes "A dog asleep"."""
    if new is not None and new.text == old.text:
        return caption
    for number, found in reversed(list(enumerate(references(caption, old.text)))):
        start, end = found.span()
        if new is None:
            caption = _without(caption[:start], caption[end:], old.kind or "thing", is_new=not number)
        else:
            caption = caption[:start] + new.text + caption[end:]
        if old.text.endswith(".") and end == len(found.string) and not caption.endswith("."):
            caption += "."
    return caption


def _without(before: str, after: str, kind: str, is_new: bool) -> str:
    noun = regex.escape(kind)
    if called := regex.search(rf"(?i)(?<=\b{noun}),? (?:named |called )?$", before):  # "our dog Rex"
        return before[: called.start()] + (after.removeprefix(",") if "," in called[0] else after)
    after = regex.sub(rf"(?i)^ the {noun}\b", "", after)  # "Rex the dog"
    described = "|".join(sorted(ADJECTIVES))
    lead = regex.search(rf"(?i)\b(?:(?P<own>{'|'.join(sorted(SINGLE))}) )?(?:(?:{described}) )*$", before)
    if lead and lead["own"] and lead["own"] not in ("that", "this", "her"):  # "our little Rex"
        return before + kind + after
    start = lead.end("own") + 1 if lead and lead["own"] else lead.start() if lead else len(before)
    words = before[start:].lower() + kind
    words = f"{article_for(words) if is_new else 'the'} {words}"
    return before[:start] + (words[0].upper() + words[1:] if _SENTENCE_START.search(before[:start]) else words) + after
