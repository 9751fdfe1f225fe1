"""What photos in general look like. Taking that away leaves what sets one thing apart."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from safetensors import safe_open

from ...checksums import check_tensors
from ..memory import NeighbourMemory

STORED = Path(__file__).with_name("background.safetensors")  # scripts/build_background.py writes it
_MOST_AXES, _VECTORS_PER_AXIS, _MOST_PHOTOS = 128, 10, 2000
_CHANCE_DEVIATIONS, _HIGHEST_CHANCE = 3.0, 0.8


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


@dataclass(frozen=True)
class Whitening:
    """Centres unit vectors, and shortens the directions in which all photos vary most."""

    centre: np.ndarray  # (width,)
    axes: np.ndarray  # (axes, width)
    shortening: np.ndarray  # (axes,), the share that each loses

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        centred = unit(vectors) - self.centre
        return unit(centred - (centred @ self.axes.T * self.shortening) @ self.axes)

    @classmethod
    def fit(cls, vectors: np.ndarray, weights: np.ndarray | None = None) -> "Whitening":
        """The covariance is shrunk halfway to a sphere, and few vectors get few axes."""
        vectors, width = unit(vectors), vectors.shape[1]
        count = min(_MOST_AXES, len(vectors) // _VECTORS_PER_AXIS, width // 2)
        # The mean of one or two vectors would leave little of them.
        centre = np.average(vectors, 0, weights) if len(vectors) > 2 else np.zeros(width)
        if not count or not np.ptp(vectors, axis=0).any():
            return cls(centre.astype(np.float32), np.zeros((0, width), np.float32), np.zeros(0, np.float32))
        variances, axes = np.linalg.eigh(np.cov(vectors.T, aweights=weights))
        scales = (variances + variances.mean()) ** -0.5
        parts = centre, axes.T[-count:], 1 - scales[-count:] / scales[:-count].mean()
        return cls(*(part.astype(np.float32) for part in parts))


@dataclass(frozen=True)
class Background:
    keys: Whitening
    cells: Whitening | None  # of the regions besides the pooled output; a memory holds too few to fit it
    chance: float = 0.0  # the similarity that unrelated photos may still reach


def background_of(memory: NeighbourMemory) -> Background:
    """The default backbone's comes with the package, so that a name means the same in every memory."""
    spec, (revision, stored) = memory.extractor.spec, _stored()
    if spec.revision == revision and spec.pooled:
        return stored
    keys = [entry.regions[0] if spec.pooled else entry.key for entry in memory.photos.sample(_MOST_PHOTOS)]
    # Random directions in n dimensions have cosines with a standard deviation of 1 / sqrt(n).
    chance = min(_HIGHEST_CHANCE, _CHANCE_DEVIATIONS / max(1, min(len(keys), spec.width)) ** 0.5)
    return Background(Whitening.fit(np.reshape(keys, (-1, spec.width))), None, chance)


@cache
def _stored() -> tuple[str, Background]:
    revision = check_tensors(STORED)["revision"]
    with safe_open(STORED, "np") as file:
        keys, cells = (
            Whitening(*(file.get_tensor(f"{of}.{part}").astype(np.float32) for part in Whitening.__annotations__))
            for of in ("keys", "cells")
        )
    return revision, Background(keys, cells)
