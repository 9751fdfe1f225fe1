"""From photos to all that is known of them before a word is written."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..checking.sight import Sight
from ..memory.memory import Identity, NeighbourMemory
from ..memory.names.recognising import Recognised
from ..memory.retriever import Retrieved
from ..memory.search import retrieval_key
from ..models.images import PreparedImage, extract_regions, pad_regions, prepare_image
from ..models.recall import Recall, load_recalls
from ..models.steering_words import steering_words
from ..models.stored_files import STARTER_FOLDER, open_memory
from ..photos.acceleration.devices import choose_device
from ..photos.extractor import RegionExtractor
from .recognition import recognise
from .settings import Settings


@dataclass(frozen=True)
class Reading:
    image: PreparedImage  # with its regions for every backbone, and the photo itself for a writer that wants it
    regions: Tensor  # (regions, width), those that the memory is searched by
    key: np.ndarray
    neighbours: Retrieved | None  # None without a memory
    sight: Sight | None  # None without the check of words
    keywords: Mapping[str, float] | None  # the best first; None if the reader has none
    names: Sequence[Recognised] = ()  # the best first. They are for the text stage, and no writer is given them.


class Reader:
    """It holds the backbone, the memory and the keywords of a model, or those of each member of an ensemble."""

    def __init__(self, parts: Sequence[Recall], device: torch.device) -> None:
        self.parts, self.device = parts, device
        self.turn = threading.RLock()  # a batch uses every core, so threads lose nothing by taking turns

    @classmethod
    def load(
        cls,
        model: Any = None,
        *,
        memory: Any = None,
        backbone_precision: str | None = None,
        device: Any = None,
        **hub_options: Any,
    ) -> Self:
        """The reader of whatever `pipeline` takes. No decoder is loaded for it."""
        if isinstance(own := getattr(model, "reader", None), cls):  # of a pipeline
            return own
        parts: list[Recall] = []
        for each in model if isinstance(model, list | tuple) else [STARTER_FOLDER if model is None else model]:
            parts += load_recalls(each, **hub_options) if isinstance(each, str | os.PathLike) else each.parts
        reader = cls(parts, choose_device(device, model))
        for part in parts if backbone_precision else ():
            part.set_backbone_precision(str(backbone_precision))
        if memory is not None:
            reader.memory = open_memory(memory)
        return reader

    @property
    def main(self) -> Recall:
        """The part that the memory belongs to, or would."""
        return next((part for part in self.parts if part.memory is not None), self.parts[0])

    @property
    def extractors(self) -> list[RegionExtractor]:
        return [part.extractor for part in self.parts]

    @property
    def memory(self) -> Any:
        return self.main.memory

    @memory.setter
    def memory(self, memory: NeighbourMemory | None) -> None:
        for part in self.parts:
            part.memory = memory

    @property
    def takes_photos(self) -> bool:
        return self.main.extractor.spec.backbone is not None

    @property
    def has_names(self) -> bool:
        return self.memory is not None and bool(self.memory.names)

    @property
    def has_keywords(self) -> bool:
        return any(part.keywords is not None for part in self.parts)

    def is_on(self, name: str, settings: Settings) -> bool:
        """`word_check` or `neighbour_words`: as it was asked for, or else as a model has it."""
        asked = getattr(settings, name)
        return any(getattr(part.config, name, False) for part in self.parts) if asked is None else asked

    def reload_memory(self) -> bool:
        """Take up the edits to the memory's folder, and say whether there were any. Running calls are unharmed."""
        has_changed = False
        with self.turn:
            for part in self.parts:
                if part.memory is not None and part.memory.folder is not None:
                    stored = NeighbourMemory.load(part.memory.folder)
                    if stored.fingerprint != part.memory.fingerprint:
                        part.memory, has_changed = stored, True
        return has_changed

    def prepare(self, photo: Any) -> PreparedImage:
        """Decode a photo in any form, or check a float array of regions. Threads may do this side by side."""
        return prepare_image(photo, self.extractors)

    def extract(self, images: Sequence[PreparedImage]) -> list[PreparedImage]:
        """The same images with regions in place of pixels."""
        if not any(image.pixels for image in images):
            return list(images)
        with self.turn:
            batches = extract_regions(images, self.extractors, self.device)
        found = {each.spec.fingerprint: batch for each, batch in zip(self.extractors, batches, strict=True)}
        return [
            replace(image, pixels={}, regions={name: regions[at][mask[at]] for name, (regions, mask) in found.items()})
            for at, image in enumerate(images)
        ]

    def regions_of(self, image: PreparedImage, part: Recall | None = None) -> Tensor:
        return image.regions[(part or self.main).extractor.spec.fingerprint]

    def key_of(self, image: PreparedImage) -> np.ndarray:
        return retrieval_key(self.regions_of(image).numpy(), "cosine", self.main.extractor.spec.pooled)

    def read(self, images: Sequence[PreparedImage], settings: Settings) -> list[Reading]:
        """An image with an `identity` is being scored, so it doesn't find itself in the memory."""
        images, main = self.extract(images), self.main
        batches = {part: pad_regions([self.regions_of(image, part) for image in images]) for part in self.parts}
        is_scored = any(image.identity for image in images)
        retrieved = main.retrieve(*batches[main], [i.identity or Identity() for i in images] if is_scored else None)
        sights, keywords = [], []
        checker = next((part for part in (main, *self.parts) if part.can_check(batches[part][0])), None)
        if checker and self.is_on("word_check", settings):
            sights = checker.look(batches[checker][0], retrieved)
        names = [self._names_in(image, sights[at] if sights else None) for at, image in enumerate(images)]
        if finder := next((part for part in self.parts if part.keywords is not None), None):
            banned = steering_words((), settings.generation.get("banned_attributes") or (), len(images))[1]
            keywords = finder.find_keywords(batches[finder][0], sights, banned)
        known = (each or [None] * len(images) for each in (retrieved, sights, keywords))
        return list(map(Reading, images, map(self.regions_of, images), map(self.key_of, images), *known, names))

    def _names_in(self, image: PreparedImage, sight: Sight | None) -> list[Recognised]:
        if not self.has_names:
            return []
        regions = self.regions_of(image)
        # A name keeps to its kind also where the words aren't checked.
        seen = sight or (self.main.look(regions[None], None)[0] if self.main.can_check(regions[None]) else None)
        return recognise(self.memory, regions.float().numpy(), seen, image.identity and image.identity.digest)
