"""How far a caption can be trusted and why, in one sentence."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..inference.evidence import UNFAMILIAR_BELOW

_HESITANT_BELOW = 0.5  # the model gave its typical word less than an even chance
_CLEAR_NAME_FROM = 0.7  # of the likeness to a name's photos; a name is given from 0.4 or more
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
    return Verdict(*_judged(result), result["confidence"])


def _judged(result: Result) -> tuple[str, str, str]:
    if _taught_entry(result):
        return "taught", "Taught", "this very photo is in the memory, with this caption."
    if result["familiarity"] is not None and result["familiarity"] < UNFAMILIAR_BELOW:
        return "doubtful", "Doubtful", "this photo is unlike anything in the memory, so the caption may be wrong."
    if copied := [f"“{word}”" for word in result["copied_words"]]:
        words = " and ".join(filter(None, [", ".join(copied[:-1]), copied[-1]]))
        return "check", "Worth a check", f"{words} came from a similar entry in the memory, and may not be true here."
    for found in result["names"]:
        if found["score"] < _CLEAR_NAME_FROM:
            return "check", "Worth a check", f"this only somewhat resembles the photos of {found['name']}."
    if result["confidence"] < _HESITANT_BELOW:
        return "check", "Worth a check", "the model hesitated between this wording and others."
    known = "" if result["familiarity"] is None else "the memory has photos of this kind and "
    return "likely", "Fairly sure", f"{known}the model hardly hesitated, though details can still be wrong."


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
