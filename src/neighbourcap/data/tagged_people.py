"""Keeps the names of tagged people out of memories and vocabularies, which may be published."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from datasets import Dataset

from ..photos.metadata.labels import people_in
from ..photos.raw_pairs import RawPairs
from ..text.stand_ins import with_stand_ins
from .image_sources import ImageSources

logger = logging.getLogger(__name__)


class NameFilter:
    """A name that was `taught` is a pet's, whichever tool has tagged it."""

    def __init__(self, taught: Iterable[str] = (), hints: bool = True) -> None:
        self._taught, self._hints = set(map(str.casefold, taught)), hints
        self._pairs = defaultdict[Path, RawPairs](RawPairs)

    def __call__(self, captions: Sequence[str], photo: str | Path | None) -> list[str]:
        tagged = people_in(self._pairs[Path(photo).parent].files_of(Path(photo))).names if photo else ()
        names = [name for name in tagged if name.casefold() not in self._taught]
        return [with_stand_ins(text, names, self._hints) for text in captions]


def without_names(dataset: Dataset) -> Dataset:
    """For training. A model that learned a name would give it to strangers."""
    sources, filtered, new = ImageSources(dataset, prefers_regions=False), NameFilter(hints=False), {}
    for row, captions in enumerate(() if sources.are_regions else dataset.with_format(None)["captions"][:]):
        if (texts := filtered(captions, sources.path(row))) != captions:
            new[row] = texts
    if not new:
        return dataset
    logger.warning('The captions of %d photos name people who are tagged there. The model learns "someone".', len(new))
    return dataset.map(lambda own, row: {"captions": new.get(row, own)}, with_indices=True, input_columns="captions")
