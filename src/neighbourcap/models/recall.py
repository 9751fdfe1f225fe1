"""The parts of a model that know a photo before a word is written. They also load without its decoder."""

from collections import Counter
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, nn

from ..checking.keywords import added_keywords, keywords_of
from ..checking.sight import Sight
from ..checking.word_check import has_check, stored_check
from ..memory.closeness import NeighbourScale
from ..memory.keywords import KeywordIndex
from ..memory.memory import Identity, NeighbourMemory
from ..memory.retriever import Retrieved, retrieve
from ..photos.extractor import RegionExtractor
from ..photos.feature_spec import FeatureSpec
from ..storage import check_format, naming_damage, read_json
from .images import unpad_regions
from .stored_files import ModelSource

_TAUGHT = 0.9  # the chance of a word that several close entries of the memory have


class Recall:
    """A backbone, a memory and the keywords."""

    config: Any
    keywords: KeywordIndex | None
    came_with_memory: str | None = None  # the fingerprint of the one that it was loaded with

    def _begin_recall(self) -> None:
        config = self.config
        self.neighbour_scale, self.keywords = NeighbourScale(config.region_size), None
        spec = FeatureSpec(**config.features) if config.features else FeatureSpec(config.region_size)
        self.extractor = RegionExtractor(spec)
        self._memory: NeighbourMemory | None = None

    def _load_recall(self, source: ModelSource) -> None:
        if self.config.backbone_folder is not None:
            embedded = source.below(self.config.backbone_folder)
            self.extractor = RegionExtractor(self.extractor.spec, embedded.name, **embedded.options)
        else:
            self.extractor = RegionExtractor(self.extractor.spec, **source.access)
        if self.config.memory_folder is not None:
            self.memory = source.below(self.config.memory_folder).memory()
            self.came_with_memory = self.memory.trained.fingerprint

    @property
    def memory(self) -> NeighbourMemory | None:
        return self._memory

    @memory.setter
    def memory(self, memory: NeighbourMemory | None) -> None:
        if memory is not None:
            memory.check_fits(self.extractor.spec)
            if memory.extractor.spec.fingerprint == self.extractor.spec.fingerprint:
                memory.extractor = self.extractor  # one backbone in memory, and an embedded one serves both
        self._memory = memory

    def set_backbone_precision(self, precision: str) -> None:
        self.extractor, self.config.backbone_precision = self.extractor.with_precision(precision), precision

    def retrieve(
        self, regions: Tensor, region_mask: Tensor | None = None, exclude: Sequence[Identity] | None = None
    ) -> list[Retrieved] | None:
        """Each image's nearest entries, which `forward` and `generate` take as `neighbours`."""
        if self.memory is None:
            return None
        images = unpad_regions(regions, region_mask)
        meaning = _meaning if has_check(self.extractor.spec) else None
        return retrieve(self.memory, self.neighbour_scale, images, self.config.num_neighbours, exclude, meaning)

    def can_check(self, regions: Tensor) -> bool:
        return regions.shape[1] > 1 and has_check(self.extractor.spec)

    def look(self, regions: Tensor, retrieved: Sequence[Retrieved] | None) -> list[Sight]:
        """What the check of words sees, together with what the user has taught."""
        sights, trusted = stored_check().look(regions), getattr(self.config, "trusted_words", ())
        listed = self.keywords.listed(self.keywords.shares(regions[:, 0])) if self.keywords else [{}] * len(sights)
        for at, sight in enumerate(sights):
            sight.asked_for, sight.granted = sight.words_of(", ".join(trusted)), dict.fromkeys(trusted, 1.0)
            if retrieved:
                _add_lessons(sight, retrieved[at])
            if retrieved and not getattr(self.config, "borrowed_captions", False):  # the starter wrote its own memory
                sight.granted = _own_field(sight, retrieved[at]) | sight.granted
            for word, share in added_keywords(sight, listed[at]).items():
                sight.asked_for |= sight.words_of(word)
                sight.granted |= dict.fromkeys(sight.words_of(word), share)
        return sights

    def find_keywords(
        self, regions: Tensor, sights: Sequence[Sight], banned: Sequence[Sequence[str]]
    ) -> list[dict[str, float]]:
        """Each image's, the best first, with their chances if there are `sights` and else with their shares."""
        assert self.keywords is not None
        rows, shares = self.keywords.rows, self.keywords.shares(regions[:, 0], banned)

        def checked(sight: Sight, own: dict[str, float], is_left: np.ndarray) -> dict[str, float]:
            return keywords_of(sight, own, lambda word: word in rows and is_left[rows[word]])

        listed = self.keywords.listed(shares)
        return list(map(checked, sights, listed, (shares > 0).cpu().numpy())) if sights else listed


def _meaning(pooled: np.ndarray) -> np.ndarray:
    """The roots of all words' shares."""
    return stored_check().attributes.scores(torch.from_numpy(pooled)).softmax(1).sqrt().numpy()


def _add_lessons(sight: Sight, found: Retrieved) -> None:
    lent = Counter(word for entry in found.lenders for word in sight.words_of(". ".join(entry.captions)))
    sight.has_lenders = bool(lent)
    agreed = filter(found.lessons.is_agreed, sight.words_of(". ".join(found.lessons.offered)))
    sight.granted = dict.fromkeys([*(word for word in lent if lent[word] > 1), *agreed], _TAUGHT) | sight.granted
    if found.same_photo is not None and found.same_photo.captions:
        sight.is_taught = True
        sight.granted |= dict.fromkeys(sight.words_of(found.same_photo.captions[-1]), 1.0)


def _own_field(sight: Sight, found: Retrieved) -> dict[str, float]:
    """Words that the three nearest training photos share. Those know a model's field better than the check does."""
    voters = [
        sight.words_of(". ".join(entry.captions))
        for entry, closeness, was_added in zip(found.entries, found.closeness, found.was_added, strict=True)
        if entry.has_photo and not was_added and closeness >= 0.5
    ]
    return dict.fromkeys(frozenset.intersection(*voters[:3]), 0.8) if len(voters) >= 3 else {}


class _StoredRecall(Recall, nn.Module):
    def __init__(self, source: ModelSource, stored: dict[str, Any]) -> None:
        nn.Module.__init__(self)
        self.config = SimpleNamespace(**stored)
        self._begin_recall()
        if stored.get("open_attributes"):
            self.keywords = KeywordIndex(dict(stored["keywords"]), stored["region_size"])
        source.check(weights=source)
        tensors: dict[str, Tensor] = {}
        for path in source.weight_files():
            with safe_open(path, "pt") as file:
                tensors |= {name: file.get_tensor(name) for name in self.state_dict().keys() & file.keys()}
        self.load_state_dict(tensors)
        self._load_recall(source)


def load_recalls(name: Any, **hub_options: Any) -> list[Recall]:
    """Of the model in a folder or on the Hub: one for each of its decoders, which aren't loaded."""
    source = ModelSource.resolve(name, hub_options)
    stored = read_json(source.file("config.json"))
    check_format("model", stored.get("format_version"), source)
    members = [source.below(f"member-{index}") for index in range(stored.get("num_members", 0))] or [source]
    with naming_damage(f"The model {source}"):
        return [_StoredRecall(member, read_json(member.file("config.json"))) for member in members]
