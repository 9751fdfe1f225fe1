"""Whether one system's scores differ from another's by more than the choice of images explains."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import DataError
from .measurement import Measurement
from .pairing import name_ids, pair_up
from .resampling import bootstrap_scores, interval, paired_p_value
from .scores import DEFAULT_SAMPLES, check_metrics, check_samples, describe, measure


def _compare(ours: Measurement, theirs: Measurement, samples: int) -> dict[str, Any]:
    return {
        "score": 100 * ours.score,
        "baseline": 100 * theirs.score,
        "difference": 100 * (ours.score - theirs.score),
        "interval": interval(100 * (bootstrap_scores(ours, samples) - bootstrap_scores(theirs, samples))),
        "p_value": paired_p_value(ours, theirs, samples),
    }


def compare_captions(
    predictions: Mapping[str, str],
    baseline: Mapping[str, str],
    references: Mapping[str, Sequence[str]],
    *,
    metrics: Sequence[str] | None = None,
    per_image: bool = False,
    bootstrap: bool | int = True,
    spice_dir: str | Path | None = None,
) -> dict[str, Any]:
    """For each metric: both scores, predictions minus baseline, its 95% interval and a two-sided p-value.

    `per_image` adds every image's differences.
    """
    keys, samples = check_metrics(metrics), check_samples(bootstrap) or DEFAULT_SAMPLES
    ids, corpus, odd_images = pair_up(predictions, references)
    baseline_ids, baseline_corpus, _ = pair_up(baseline, references)
    if unpaired := sorted(set(ids) ^ set(baseline_ids)):
        raise DataError(f"A paired test needs the same images on both sides. Only one has {name_ids(unpaired)}.")
    ours, unavailable = measure(corpus, keys, spice_dir)
    theirs, also_unavailable = measure(baseline_corpus, list(ours), spice_dir)
    report: dict[str, Any] = {key: _compare(ours[key], theirs[key], samples) for key in theirs}
    report |= describe(corpus, keys)
    if unavailable := unavailable | also_unavailable:
        report["unavailable"] = unavailable
    report |= odd_images
    if per_image:
        report["per_image"] = {
            image: {key: 100 * float(ours[key].per_image[row] - theirs[key].per_image[row]) for key in theirs}
            for row, image in enumerate(ids)
        }
    return report
