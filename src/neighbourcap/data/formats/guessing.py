"""Whether values under an unfamiliar name are captions, rather than labels, tags, dates or addresses."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from .values import is_image_name

# The letters of a date or a code: 6 May at 9 pm, 2024-05-06T09:00Z, INV-001.
_DATE_PART = re.compile(
    r"(?<![A-Za-z])((?i:jan(uary)?|feb(ruary)?|march|apr(il)?|ma[ry]|june?|july?|aug(ust)?|oct(ober)?|[ap]\.?m|at|of"
    r"|(sept?|nov|dec)(ember)?|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|st|nd|rd|th)|[A-Z]{1,4})"
    r"(?![A-Za-z])|[年月日時时分秒]"
)
# In any language: a year and a time of day from the first words on, a day and a year around a month, "3 days ago".
_DATE = r"(?=.*\d[:h]\d\d)(?=.*\d{4})(\S+ ){,2}\d.{,64}|(\w+,? )?\d\d?\.? (de )?\S+ (de )?\d{4}.{,3}|\w+ \w+ ago"
_ADDRESS_OR_DATE = re.compile(rf"\S+://\S*|www\.\S+|data:\S+|(?!.*[a-z]{{3}}\.$)({_DATE})")
# Scripts without spaces have about two characters to a word.
_WORD = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\s,;|]+")
_ARTICLE = re.compile(r"(an?|the) \S", re.IGNORECASE)


def mostly(values: Sequence[Any], test: Callable[[Any], object]) -> bool:
    return 2 * sum(bool(test(value)) for value in values) >= max(len(values), 1)


def has_words(value: object) -> bool:
    if not isinstance(value, str) or is_image_name(value) or _ADDRESS_OR_DATE.fullmatch(value.strip()):
        return False
    return any(map(str.isalpha, _DATE_PART.sub("", value) if re.search("[0-9]", value) else value))


def are_phrases(texts: Sequence[Any]) -> bool:
    return mostly(texts, lambda text: len(_words(text)) > 1)


def could_be_captions(texts: Sequence[Any]) -> bool:
    """Phrases could, unless they repeat as labels do, and sentences, unless one notice stands on every row."""
    kinds = len(set(map(str, texts)))
    return are_captions(texts, may_repeat=kinds > 1) or (2 * kinds > len(texts) and are_phrases(texts))


def are_captions(texts: Sequence[Any], may_repeat: bool = False) -> bool:
    if mostly(texts, lambda text: _words(text) and _ARTICLE.match(text.strip()) and not text.istitle()):
        return True
    return mostly(texts, _is_sentence) and (may_repeat or 2 * len(set(map(str, texts))) > len(texts))


def _words(text: Any) -> list[str]:
    return _WORD.findall(text) if has_words(text) and "://" not in text else []


def _is_sentence(text: Any) -> bool:
    words = _words(text)
    if len(words) < 2 or text.rstrip().endswith((".", "!", "。", "।")):
        return len(words) >= 2
    is_tag_list = len(words) < 2.5 * len(re.split("[,;|]", text))
    is_name = all(word[0].isupper() or not word[0].isalpha() for word in words) and not text.isupper()
    return len(words) >= 4 and not is_tag_list and not is_name
