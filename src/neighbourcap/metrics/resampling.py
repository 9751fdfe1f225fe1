"""How far a score depends on the choice of images: bootstrap intervals and a paired test."""

from collections.abc import Iterator

import numpy as np

from .measurement import Measurement

_SEED = 0
_CELLS_AT_ONCE = 1 << 20


def _block_sizes(samples: int, images: int) -> Iterator[int]:
    step = max(1, _CELLS_AT_ONCE // images)
    return (min(step, samples - start) for start in range(0, samples, step))


def bootstrap_scores(measurement: Measurement, samples: int) -> np.ndarray:
    """The scores of `samples` draws of the images with replacement. Equally many images get the same draws."""
    random, images = np.random.default_rng(_SEED), len(measurement.statistics)
    scores = []
    for size in _block_sizes(samples, images):
        counts = np.stack(
            [np.bincount(draw, minlength=images) for draw in random.integers(images, size=(size, images))]
        )
        scores.append(measurement.from_totals(counts @ measurement.statistics))
    return np.concatenate(scores)


def interval(scores: np.ndarray) -> list[float]:
    """The central 95%."""
    return np.percentile(scores, [2.5, 97.5]).tolist()


def paired_p_value(first: Measurement, second: Measurement, samples: int) -> float:
    """Two-sided approximate randomisation: how often swapping the systems' captions at random gives as large a gap."""
    random, images = np.random.default_rng(_SEED), len(first.statistics)
    change = second.statistics - first.statistics

    def gaps(swapped: np.ndarray) -> np.ndarray:
        moved = swapped @ change
        first_totals, second_totals = first.statistics.sum(axis=0) + moved, second.statistics.sum(axis=0) - moved
        return np.abs(first.from_totals(first_totals) - second.from_totals(second_totals))

    observed = gaps(np.zeros((1, images)))[0] - 1e-12  # a tie stays one whatever the rounding
    as_large = sum(
        int((gaps(random.integers(2, size=(size, images))) >= observed).sum()) for size in _block_sizes(samples, images)
    )
    return (as_large + 1) / (samples + 1)
