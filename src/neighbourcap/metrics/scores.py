"""Caption scores on the papers' scale, for one system or for the difference between two."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import DataError, SettingError, unknown_choice
from .caption_stats import dangling_share
from .measurement import Corpus, Measurement, MetricUnavailableError
from .meteor import meteor
from .overlap import bleu, cider, rouge_l
from .pairing import name_ids, pair_up
from .resampling import bootstrap_scores, interval, paired_p_value
from .spice import spice

logger = logging.getLogger(__name__)
_BLEU = ("bleu_1", "bleu_2", "bleu_3", "bleu_4")
METRICS = (*_BLEU, "meteor", "rouge_l", "cider", "spice")
DEFAULT_SAMPLES = 1000
_FEWEST_SAMPLES = 100
_FEWEST_CIDER_IMAGES = 30


def check_metrics(names: Sequence[str] | None) -> list[str]:
    """The score keys that `names` asks for: all for None, and four for "bleu". A string is split at commas."""
    if names is None:
        return list(METRICS)
    wanted: set[str] = set()
    for name in filter(None, map(str.strip, names.split(",") if isinstance(names, str) else names)):
        key = name.lower().replace("-", "_")
        if key not in (*METRICS, "bleu"):
            raise unknown_choice("metric", name, (*METRICS, "bleu"))
        wanted.update(_BLEU if key == "bleu" else [key])
    if not wanted:
        raise SettingError(f"No metric is named. Choose from: {', '.join(METRICS)}.")
    return [key for key in METRICS if key in wanted]


def check_samples(bootstrap: bool | int) -> int:
    """The number of resamples that `bootstrap` asks for."""
    if bootstrap is True:
        return DEFAULT_SAMPLES
    if bootstrap and (not isinstance(bootstrap, int) or bootstrap < _FEWEST_SAMPLES):
        raise SettingError(f"bootstrap is a number of resamples, at least {_FEWEST_SAMPLES}, not {bootstrap!r}.")
    return int(bootstrap or 0)


def measure(
    corpus: Corpus, keys: list[str], spice_dir: str | Path | None
) -> tuple[dict[str, Measurement], dict[str, str]]:
    """The measurements, and the reason for each that couldn't be made."""
    scorers: dict[str, Callable[[Corpus], dict[str, Measurement]]] = dict.fromkeys(_BLEU, bleu)
    scorers |= {"meteor": meteor, "rouge_l": rouge_l, "cider": cider, "spice": partial(spice, spice_dir=spice_dir)}
    measured: dict[str, Measurement] = {}
    unavailable = {}
    for key in keys:
        try:
            if key not in measured:
                measured |= scorers[key](corpus)
        except (MetricUnavailableError, OSError) as error:
            logger.warning("No %s score. %s", key, error)
            unavailable[key] = str(error)
    return {key: measured[key] for key in keys if key in measured}, unavailable


def describe(corpus: Corpus, keys: list[str]) -> dict[str, Any]:
    images = len(corpus.predictions)
    facts: dict[str, Any] = {"images": images, "tokenizer": "ptb+characters" if corpus.unspaced_share else "ptb"}
    if "cider" in keys and images < _FEWEST_CIDER_IMAGES:
        effect = "is always 0 for one image" if images == 1 else f"means little for only {images} images"
        facts["note"] = (
            f"CIDEr {effect}, since it weighs words by how rare they are among the scored images. "
            f"Score at least {_FEWEST_CIDER_IMAGES} images together."
        )
        logger.warning(facts["note"])
    return facts


def score_captions(
    predictions: Mapping[str, str],
    references: Mapping[str, Sequence[str]],
    *,
    metrics: Sequence[str] | None = None,
    per_image: bool = False,
    bootstrap: bool | int = False,
    spice_dir: str | Path | None = None,
) -> dict[str, Any]:
    """Score each image's prediction against its references. Both are keyed by image id.

    A metric that can't run is listed under `unavailable`. `per_image` adds every image's scores, and
    `bootstrap` (True, or a number of resamples) adds 95% `intervals`.
    """
    keys, samples = check_metrics(metrics), check_samples(bootstrap)
    ids, corpus, odd_images = pair_up(predictions, references)
    measured, unavailable = measure(corpus, keys, spice_dir)
    report: dict[str, Any] = {key: 100 * value.score for key, value in measured.items()}
    report |= describe(corpus, keys)
    report["distinct_captions"] = 100 * len(set(corpus.predictions)) / len(ids)
    report["dangling_endings"] = 100 * dangling_share(corpus.predictions)
    if samples:
        report["intervals"] = {key: interval(100 * bootstrap_scores(value, samples)) for key, value in measured.items()}
    if unavailable:
        report["unavailable"] = unavailable
    report |= odd_images
    if per_image:
        report["per_image"] = {
            image: {key: 100 * float(value.per_image[row]) for key, value in measured.items()}
            for row, image in enumerate(ids)
        }
    return report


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
