"""The taught names in a photo. The check of words tells where a name's kind is, and whether it is there at all."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import torch

from ..checking.sight import Sight
from ..checking.word_check import has_check, stored_check
from ..memory.memory import NeighbourMemory
from ..memory.names.recognising import Recognised, Recogniser
from ..memory.names.stored import Name, NamedPhoto
from ..photos.feature_spec import FeatureSpec
from ..text.kinds import is_living, kind_of

_SHARE_OF_TAUGHT = 0.6  # of the chance that an animal's kind has in its taught photos, which another photo must reach
_MOST_LOOKED_AT = 5
_RECOGNISERS: WeakKeyDictionary[NeighbourMemory, Recogniser] = WeakKeyDictionary()
_USUAL_CHANCES: WeakKeyDictionary[Name, float] = WeakKeyDictionary()


def recogniser_of(memory: NeighbourMemory) -> Recogniser:
    spec = memory.extractor.spec

    @torch.no_grad()
    def kind_cells(name: Name) -> list[np.ndarray] | None:
        if not _are_checkable(spec, name.photos) or (row := _row_of(name)) is None:
            return None
        patches = stored_check().patches
        return list((patches.cell(patches.standardised(_stacked(name.photos))[1]) @ patches.words[row]).numpy())

    if memory not in _RECOGNISERS:
        _RECOGNISERS[memory] = Recogniser(memory, kind_cells)
    return _RECOGNISERS[memory]


def recognise(
    memory: NeighbourMemory, regions: np.ndarray, sight: Sight | None = None, digest: str | None = None
) -> list[Recognised]:
    """The best first. A photo that is being scored gives its `digest`, and gets no name that it taught."""

    def is_possible(name: Name) -> bool:
        return sight is None or may_show(name, sight, memory.extractor.spec)

    found = recogniser_of(memory)(regions, is_possible) if memory.names else []
    return [each for each in found if all(photo.digest != digest for photo in each.name.photos)]


def may_show(name: Name, sight: Sight, spec: FeatureSpec) -> bool:
    """Whether its kind can be there. The check seldom misses an animal, but it often does a small thing."""
    if not is_living(name.kind) or (row := _row_of(name)) is None:
        return True
    if name not in _USUAL_CHANCES:
        taught = sights_of(spec, name.photos[:_MOST_LOOKED_AT])
        _USUAL_CHANCES[name] = float(np.mean([each.true[row] for each in taught] or 0))
    return bool(sight.true[row] >= _SHARE_OF_TAUGHT * _USUAL_CHANCES[name])


def taken_for(found: Recognised, text: str, sight: Sight) -> tuple[str, ...]:
    """The kinds in `text` that mean this thing: broader and narrower words, and an animal that is seen in its place."""
    if (own := _row_of(found.name)) is None:
        return ()
    lexicon = sight.lexicon

    def means_it(row: int) -> bool:
        is_there = sight.cells is not None and found.cells[sight.cells[:, row].argmax()]
        is_mistaken = is_there and not is_living(found.name.kind) and lexicon.rows["animal"] in lexicon.lineage(row)
        return own in lexicon.lineage(row) or row in lexicon.lineage(own) or bool(is_mistaken)

    claims = lexicon.claims(text)
    return tuple(kind_of(claim.text.split()) for claim in claims if claim.row is not None and means_it(claim.row))


def sights_of(spec: FeatureSpec, photos: Sequence[NamedPhoto]) -> list[Sight]:
    """Empty if the check can't read these features."""
    return stored_check().look(_stacked(photos)) if _are_checkable(spec, photos) else []


def _are_checkable(spec: FeatureSpec, photos: Sequence[NamedPhoto]) -> bool:
    return has_check(spec) and {len(photo.regions) for photo in photos} == {1 + (spec.grid or 0) ** 2}


def _stacked(photos: Sequence[NamedPhoto]) -> torch.Tensor:
    return torch.from_numpy(np.array([photo.regions for photo in photos], np.float32))


def _row_of(name: Name) -> int | None:
    if not name.kind:
        return None
    everyday, lexicon = kind_of(name.kind.lower().split()), stored_check().lexicon
    words = (everyday,) if is_living(everyday) else (name.kind.lower(), everyday)
    return next((row for row in map(lexicon.row_of, words) if row is not None), None)
