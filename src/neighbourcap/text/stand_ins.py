"""What a memory holds in place of a tagged person's name: the word "someone", and a hint at which of the photo's it is.

The hint is one byte of the name's digest, in two characters that don't show. That tells the few people of one photo
apart, and fits countless names.
"""

from collections.abc import Sequence
from unicodedata import normalize

import regex

from ..storage import digest_bytes
from .kinds import is_known
from .noun_phrases import BETWEEN_PHRASES
from .people import LIST_START

_FIRST_SELECTOR = 0xFE00
_STAND_IN = regex.compile("([Ss]omeone)([\ufe00-\ufe0f]+)")
_SENTENCE_START = regex.compile(r"(?r)(?:^|[.!?]\s+)$")
_LIST = regex.compile(rf" {LIST_START} (?:(?:[Ss]omeone[\ufe00-\ufe0f]*|others)(?:[,;] | and |\.?$))+")


def with_stand_ins(caption: str, names: Sequence[str], hints: bool = True) -> str:
    """A first or last name alone counts too, in any case, unless it is then an everyday word, as "a rose" is."""
    if not (forms := {form.casefold(): form for form in _forms(names)}):
        return caption
    caption = normalize("NFC", caption)

    def stand_in(found: regex.Match[str]) -> str:
        text, form = found[0], forms.get(found[0].casefold(), found[0])
        if text.islower() and text != form and (is_known(text) or text in BETWEEN_PHRASES):
            return text
        return ("Someone" if _SENTENCE_START.search(caption, 0, found.start()) else "someone") + _hint(form) * hints

    letter = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}]]"  # in those, a word may touch the next
    new = regex.sub(rf"(?V1i)(?<!{letter})\L<forms>(?!{letter})", stand_in, caption, forms=list(forms.values()))
    return new if hints else _LIST.sub("", new)


def without_stand_ins(caption: str, names: Sequence[str]) -> tuple[str, bool]:
    """With the names back in their places, and whether each was found."""
    missed = []

    def name(found: regex.Match[str]) -> str:
        if len(fitting := [form for form in _forms(names) if _hint(form) == found[2]]) != 1:
            missed.append(found)
        return fitting[0] if len(fitting) == 1 else found[1]

    named = _STAND_IN.sub(name, caption)
    return (regex.sub(rf" {LIST_START} .*$", "", named) if missed else named), not missed


def _forms(names: Sequence[str]) -> set[str]:
    parts = (part for name in names for part in regex.findall(r"\w[\w'\u2019-]+", name))
    return {*names, *(part for part in parts if part.lower() not in BETWEEN_PHRASES - {"will", "may"})}


def _hint(form: str) -> str:
    return "".join(chr(_FIRST_SELECTOR + int(digit, 16)) for digit in digest_bytes(form.casefold().encode())[:2])
