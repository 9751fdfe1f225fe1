"""Whether the photos that a search ranks first show what was asked for. Some photo is always the nearest."""

from collections.abc import Sequence
from contextlib import closing

from ..captioning.cached_photos import CachedPhotos
from ..captioning.reader import Reader
from ..captioning.settings import Settings
from ..checking.sight import Sight
from .inputs import Input

_LEAST_CHANCE = 0.3  # chosen on COCO's validation photos
_AT_ONCE = 16


def showing(reader: Reader, ranked: Sequence[Input], words: str) -> set[str]:
    """The paths of those in which the check of words sees the words. Without that check, none is ruled out."""
    found: set[str] = set()
    with closing(CachedPhotos(reader)) as photos:
        for start in range(0, len(ranked), _AT_ONCE):
            read = list(photos.read(ranked[start : start + _AT_ONCE], lambda *_: None))
            with reader.turn:
                readings = reader.read([image for _, image in read], Settings(word_check=True)) if read else []
            if readings and readings[0].sight is None:
                return {item.path for item in ranked}
            pairs = zip(read, readings, strict=True)
            if not (new := {item.path for (item, _), each in pairs if each.sight and _sees(each.sight, words)}):
                break
            found |= new
    return found


def _sees(sight: Sight, words: str) -> bool:
    """A word that the check doesn't know is passed over, unless it is all there is, or is spelt as a name."""
    judged = sight.judge(words)
    chances = [chance for _, chance in judged if chance is not None]
    has_name = any(chance is None and words[claim.start].isupper() for claim, chance in judged)
    return bool(chances) and not has_name and min(chances) >= _LEAST_CHANCE
