"""What every scorer takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import NeighbourcapError
from ..text.words import is_unspaced


class MetricUnavailableError(NeighbourcapError):
    """A metric that can't run here. The message names the cure."""


@dataclass(frozen=True)
class Corpus:
    """A prediction and the references of each image, in one order. A caption is its words, joined by spaces."""

    predictions: list[str]
    references: list[list[str]]

    @cached_property
    def unspaced_share(self) -> float:
        """The share of the references' words that are characters of a script without spaces."""
        flags = [is_unspaced(word) for texts in self.references for text in texts for word in text.split()]
        return sum(flags) / max(len(flags), 1)

    @property
    def is_unspaced(self) -> bool:
        return self.unspaced_share > 0.5


@dataclass(frozen=True)
class Measurement:
    """One score, as a fraction, with what it takes to compute it again for any sample of the images."""

    score: float
    per_image: np.ndarray  # (images,)
    statistics: np.ndarray  # (images, statistics), which add up over images
    from_totals: Callable[[np.ndarray], np.ndarray]  # (samples, statistics) -> (samples,)

    @classmethod
    def mean_of(cls, per_image: np.ndarray) -> "Measurement":
        statistics = np.stack([per_image, np.ones_like(per_image)], axis=1)
        return cls(float(per_image.mean()), per_image, statistics, lambda totals: totals[:, 0] / totals[:, 1])
