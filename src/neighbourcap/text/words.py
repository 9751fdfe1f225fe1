"""The words of a caption, as scores and rewards see them."""

import unicodedata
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
