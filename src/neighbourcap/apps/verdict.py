"""How far a caption can be trusted and why, in one sentence."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..captioning.evidence import DOUBTFUL_BELOW, doubt_of

_LEVELS = ("doubtful", "check", "likely", "taught")
Result = Mapping[str, Any]  # the pipeline's, with `return_neighbours` and `return_names`


class Verdict(NamedTuple):
    level: str
    label: str
    reason: str
    confidence: float
    doubted: tuple[str, ...] = ()  # words of the caption, in lower case

    @property
    def trust(self) -> tuple[int, float]:
        """Sorts the most doubtful first."""
        return _LEVELS.index(self.level), self.confidence


def verdict_of(result: Result) -> Verdict:
    level, label, reason = _judged(result)
    chances = {word: chance for word, chance in (result["chances"] or {}).items() if chance is not None}
    doubted = [word for word, chance in chances.items() if chance < DOUBTFUL_BELOW or chance == min(chances.values())]
    words = {"doubtful": doubted, "check": _unjudged(result)}.get(level, ())
    return Verdict(level, label, reason, result["confidence"] or 0.0, tuple(map(str.lower, words)))


def in_pieces(caption: str, doubted: Sequence[str]) -> list[str]:
    """Every second piece is a doubted word."""
    words = "|".join(map(re.escape, sorted(doubted, key=len, reverse=True)))
    return re.split(rf"(?i)\b({words})\b", caption) if doubted else [caption]


def _unjudged(result: Result) -> list[str]:
    return [word for word in result["copied_words"] if (result["chances"] or {}).get(word.lower()) is None]


def _judged(result: Result) -> tuple[str, str, str]:
    chances = result["chances"]
    if _taught_entry(result):
        return "taught", "Taught", "this very photo is in the memory, with this caption."
    if doubt := doubt_of(result):
        return "doubtful", "Doubtful", doubt
    if copied := _unjudged(result):
        reason = f"{_listed(copied)} came from a similar entry in the memory, and may not be true here."
        return "check", "Worth a check", reason
    if chances is None:
        return "likely", "Not checked", "this model's words aren't checked against the photo."
    return "likely", "Probably true", "its words were checked against the photo, though details can still be wrong."


def _listed(words: Iterable[str]) -> str:
    *first, last = (f"“{word}”" for word in words)
    return " and ".join(filter(None, [", ".join(first), last]))


def that_mattered(result: Result) -> list[dict[str, Any]]:
    """The neighbours that gave the caption words, or were close enough to."""
    if taught := _taught_entry(result):
        return [taught]
    sources = set(result["copied_words"].values())
    return [each for each in result["neighbours"] if each["is_close"] or each["image_id"] in sources]


def _taught_entry(result: Result) -> dict[str, Any] | None:
    written = "".join(result["generated_text"].split())  # the spacing of "A dog ." is mended
    same = (each for each in result["neighbours"] if each["is_same_photo"] and each["captions"])
    return next((each for each in same if "".join(each["captions"][-1].split()) == written), None)
