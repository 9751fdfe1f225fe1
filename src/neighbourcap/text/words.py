"""The words of a caption, as scores and rewards see them."""

import itertools
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import regex

from .ptb import ptb_tokens

_UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
# One character with its marks. U+30FC, the Japanese long vowel, is filed under no script.
_UNSPACED = regex.compile("([" + "".join(rf"\p{{{name}}}" for name in _UNSPACED_SCRIPTS) + r"\u30fc]\p{M}*)")
# What the COCO evaluation drops (emoji too; it keeps brackets, "&" and "!!"), and other scripts' punctuation.
_DROPPED = regex.compile(r"['`]+|\.+|-+|[?!,:;]|(?![\x00-\x7f])[\p{P}\p{M}]|[\U0001f000-\U0001faff]")
_INVISIBLE = regex.compile(r"[\p{Cc}\p{Cs}\u200b\u200e\u200f\u2060\ufeff\ufffd]")
_JOINERS = regex.compile(r"[\u200c\u200d]")
_LONGEST_CACHED = 40
# A word with what is joined to it ("man's", "t-shirt"), or else one character as a reader sees it.
# The bytes of an unfinished character may yet join what is before them.
_UNIT = regex.compile(rf"(?:(?:(?!{_UNSPACED.pattern})(?=['\u2019-]?\w)\X)+|\X)[\udc80-\udcff]*")
# Spatial prepositions ("under", "front", "near") aren't listed: they describe the scene.
_FUNCTION_WORDS = """
    a an the this that these those some any each every another other such
    and or but nor so as if than then while when where who whom whose which what
    of to with for from by at in on about
    i you he she it we they me him her us them his hers its our their my your himself herself itself themselves
    is are was were be been being am has have had having do does did can could will would may might
    there here not no very also just 's n't 're
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())


def _words(chunk: str) -> tuple[str, ...]:
    chunk = _JOINERS.sub("", _INVISIBLE.sub(" ", unicodedata.normalize("NFC", chunk)))
    tokens: list[str] = []
    # Splitting on a group alternates between the text around the characters and the characters.
    for place, piece in enumerate(_UNSPACED.split(chunk)):
        if piece:
            tokens += [piece] if place % 2 else ptb_tokens(piece)
    return tuple(token for token in tokens if not _DROPPED.fullmatch(token))


_cached_words = lru_cache(maxsize=1 << 17)(_words)


def caption_words(text: str) -> list[str]:
    """Lower-case PTB tokens without punctuation. In a script without spaces, each character is a word."""
    words: list[str] = []
    for chunk in text.split():
        words += _cached_words(chunk) if len(chunk) <= _LONGEST_CACHED else _words(chunk)
    return words


def is_unspaced(word: str) -> bool:
    """Whether one of `caption_words`' words is a character of a script without spaces."""
    return not word.isascii() and _UNSPACED.match(word) is not None


def word_ends(pieces: Sequence[bytes]) -> list[int]:
    """The numbers of `pieces`, in UTF-8, after which a text may stop. Where the last word ends isn't known."""
    text = b"".join(pieces).decode(errors="surrogateescape")
    sizes = (len(unit[0].encode(errors="surrogateescape")) for unit in _UNIT.finditer(text))
    ends = set(list(itertools.accumulate(sizes, initial=0))[:-1] or [0])
    return [count for count, end in enumerate(itertools.accumulate(map(len, pieces), initial=0)) if end in ends]
