"""How far a caption can be trusted and why, in one sentence."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..captioning.evidence import doubt_of

_LEVELS = ("doubtful", "check", "likely", "taught")
Result = Mapping[str, Any]  # the pipeline's, with `return_neighbours` and `return_names`


class Verdict(NamedTuple):
    level: str
    label: str
    reason: str
    confidence: float

    @property
    def trust(self) -> tuple[int, float]:
        """Sorts the most doubtful first."""
        return _LEVELS.index(self.level), self.confidence


def verdict_of(result: Result) -> Verdict:
    return Verdict(*_judged(result), result["confidence"] or 0.0)


def _judged(result: Result) -> tuple[str, str, str]:
    chances = result["chances"]
    if _taught_entry(result):
        return "taught", "Taught", "this very photo is in the memory, with this caption."
    if doubt := doubt_of(result):
        return "doubtful", "Doubtful", doubt
    if copied := [word for word in result["copied_words"] if (chances or {}).get(word.lower()) is None]:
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
