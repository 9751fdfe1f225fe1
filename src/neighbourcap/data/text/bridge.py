"""From captions to the pooled output that their photo would have.

The text tower is too slow for a corpus, and fast enough for its vocabulary. So a scene is the sum of its words'
vectors, and a linear map that is fitted on captioned photos carries that sum over.
"""

import itertools
import logging
import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...errors import DataError
from ...photos.cache.feature_cache import CacheDir
from ...photos.text_tower import TextTower
from ...text.words import caption_words
from .word_vectors import word_vectors

logger = logging.getLogger(__name__)
MOST_PHOTOS = 10_000
MOST_WORDS = 5_000
_FEWEST_PHOTOS, _ENOUGH_PHOTOS = 2, 100
_RIDGES = (0.03, 0.3, 3.0, 30.0)
_DROPPED_WORDS = 0.4
Captions = Sequence[str]


class Bridge:
    """`photos` are pairs of a pooled output and its captions. `scenes` are the captions that will need a key."""

    def __init__(
        self,
        photos: Sequence[tuple[np.ndarray, Captions]],
        scenes: Iterable[Captions],
        tower: TextTower,
        cache_dir: CacheDir,
    ) -> None:
        if len(photos) < _FEWEST_PHOTOS:
            raise DataError(
                f"Captions without photos are placed by comparing captioned photos, and there are {len(photos)}. "
                "Add some photos too, or add the text to a copy of the starter's memory."
            )
        if len(photos) < _ENOUGH_PHOTOS:
            logger.warning("With only %d captioned photos to compare, the text is placed roughly.", len(photos))
        weights = _vocabulary([captions for _, captions in photos], scenes)
        self._rows = {word: row for row, word in enumerate(weights)}
        vectors = F.normalize(torch.from_numpy(word_vectors(list(weights), tower, cache_dir)))
        self._words = (vectors - vectors.mean(0)) * torch.tensor(list(weights.values()))[:, None]

        pooled = torch.from_numpy(np.array([key for key, _ in photos], np.float32))
        self._centre = pooled.mean(0)
        self._radius = (pooled - self._centre).norm(dim=1).mean()
        sums = self._sums([self.known_words(captions) for _, captions in photos])
        self._mean_sum = sums.mean(0)
        self._map, self._errors = _fit(sums - self._mean_sum, F.normalize(pooled - self._centre))

    def known_words(self, captions: Captions) -> list[int]:
        return [self._rows[word] for text in captions for word in caption_words(text) if word in self._rows]

    def _sums(self, scenes: Sequence[Sequence[int]]) -> Tensor:
        words = torch.tensor(list(itertools.chain(*scenes)), dtype=torch.long)
        starts = torch.tensor([0, *itertools.accumulate(map(len, scenes))][:-1])
        return F.normalize(F.embedding_bag(words, self._words, starts, mode="sum"))

    def _directions(self, scenes: Sequence[Sequence[int]]) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return (self._sums(scenes) - self._mean_sum) @ self._map

    def keys(self, scenes: Sequence[Sequence[int]]) -> np.ndarray:
        """For a memory, from `known_words`: the best guess, as far from the centre as a photo is."""
        return (self._centre + self._radius * F.normalize(self._directions(scenes))).numpy()

    def training_keys(self, lessons: Sequence[tuple[Captions, int]], rng: np.random.Generator) -> np.ndarray:
        """For each scene and the number of its caption to be learned, a key that doesn't give that caption away.

        It comes from the scene's other captions, or else from some of the words, and is as far off as a real photo.
        """
        scenes = []
        for captions, learned in lessons:
            if not (words := self.known_words([text for text in captions if text != captions[learned]])):
                words = [word for word in self.known_words([captions[learned]]) if rng.random() >= _DROPPED_WORDS]
            scenes.append(words)
        errors = self._errors[rng.integers(len(self._errors), size=len(scenes))]
        return (self._centre + self._radius * F.normalize(self._directions(scenes) + errors)).numpy()


def _vocabulary(*sources: Iterable[Captions]) -> dict[str, float]:
    """The words that are most frequent in either source, each with its inverse document frequency."""
    shares: dict[str, float] = {}
    scenes_with, total = Counter[str](), 0
    for source in sources:
        counts, size = Counter[str](), 0
        for captions in source:
            counts.update({word for text in captions for word in caption_words(text)})
            size += 1
        shares |= {word: shares.get(word, 0) + count / size for word, count in counts.items()}
        scenes_with, total = scenes_with + counts, total + size
    if not shares:
        raise DataError("The captions hold no word.")
    words = sorted(shares, key=lambda word: (-shares[word], word))[:MOST_WORDS]
    return {word: math.log((total + 1) / scenes_with[word]) for word in words}


def _fit(sums: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The ridge regression that is best on photos that it leaves out, and its error on each of those.

    The two towers were trained to agree. So where the photos say nothing, it falls back on the identity and not on 0.
    """
    sums, targets = sums.double(), targets.double()
    prior = sums.new_zeros(sums.shape[1], targets.shape[1])
    if sums.shape == targets.shape:
        prior.fill_diagonal_(max(float((sums * targets).sum() / sums.square().sum().clamp_min(1e-12)), 0.0))
    fits = []
    for ridge in _RIDGES:
        solved = torch.linalg.solve(sums.T @ sums + ridge * torch.eye(sums.shape[1]), sums.T)
        weights = prior + solved @ (targets - sums @ prior)
        errors = (targets - sums @ weights) / (1 - (sums * solved.T).sum(1, keepdim=True))
        fits.append((weights.float(), errors.float()))
    return min(fits, key=lambda fit: float(fit[1].square().sum()))
