"""METEOR 1.5, from pycocoevalcap's jar.

Its Python wrapper isn't used: that waits for ever on a jar that is stuck, and leaves the locale to the system.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .java import JARS, find_java, run_java
from .measurement import Corpus, Measurement, MetricUnavailableError

_START_SECONDS = 300.0
_SECONDS_PER_IMAGE = 0.1
_STATISTICS = 23


class _Language(NamedTuple):
    """The jar's flags, and the parameters that they select (Denkowski and Lavie 2014)."""

    flags: tuple[str, ...]
    alpha: float
    beta: float
    gamma: float
    delta: float
    stage_weights: tuple[float, ...]  # exact, stem, synonym, paraphrase


_ENGLISH = _Language(("-l", "en", "-norm"), 0.85, 0.2, 0.6, 0.75, (1.0, 0.6, 0.8, 0.6))
_ANY_LANGUAGE = _Language(("-l", "other"), 0.75, 1.4, 0.7, 0.5, (1.0, 0.0, 0.0, 0.0))


def _from_totals(totals: np.ndarray, language: _Language) -> np.ndarray:
    """The score for rows of the jar's statistics. A second start of the jar would take seconds to do this."""
    lengths, function_words = totals[:, 0:2], totals[:, 2:4]  # (samples, prediction or reference)
    matches = totals[:, 4:20].reshape(-1, 4, 2, 2)  # (samples, stage, content or function, prediction or reference)
    chunks, matched_words = totals[:, 20], totals[:, 21:23].mean(axis=1)
    kind_weights = np.array([language.delta, 1 - language.delta])
    matched = np.einsum("nskt,s,k->nt", matches, np.array(language.stage_weights), kind_weights)
    weighted_lengths = kind_weights[0] * (lengths - function_words) + kind_weights[1] * function_words
    with np.errstate(divide="ignore", invalid="ignore"):
        precision, recall = (matched / weighted_lengths).T
        f_mean = precision * recall / (language.alpha * precision + (1 - language.alpha) * recall)
        return np.nan_to_num(f_mean * (1 - language.gamma * (chunks / matched_words) ** language.beta))


def _statistics(java: str, corpus: Corpus, language: _Language) -> np.ndarray:
    # Tokenising has split every "|||" into single bars and removed the line breaks.
    requests = "".join(
        f"SCORE ||| {' ||| '.join(references)} ||| {prediction}\n"
        for prediction, references in zip(corpus.predictions, corpus.references, strict=True)
    )
    images = len(corpus.predictions)
    arguments = ["-Xmx2G", "-jar", str(JARS / "meteor" / "meteor-1.5.jar"), "-", "-", "-stdio", *language.flags]
    output = run_java(java, arguments, text=requests, timeout=_START_SECONDS + _SECONDS_PER_IMAGE * images)
    rows = [fields for line in output.splitlines() if len(fields := line.split()) == _STATISTICS]
    if len(rows) != images:
        raise MetricUnavailableError(f"METEOR answered for {len(rows)} of {images} images. Reinstall pycocoevalcap.")
    return np.array(rows, dtype=float)


def meteor(corpus: Corpus) -> dict[str, Measurement]:
    java = find_java()
    if java is None:
        raise MetricUnavailableError("METEOR needs Java. Install a Java runtime, and put it on PATH or set JAVA_HOME.")
    language = _ANY_LANGUAGE if corpus.is_unspaced else _ENGLISH
    statistics = _statistics(java, corpus, language)
    # A prediction that matches a whole reference in one piece counts as having no chunks.
    is_whole = (statistics[:, 0:2] == statistics[:, 21:23]).all(axis=1) & (statistics[:, 20] == 1)
    statistics[is_whole, 20] = 0
    from_totals = partial(_from_totals, language=language)
    score = float(from_totals(statistics.sum(axis=0, keepdims=True))[0])
    return {"meteor": Measurement(score, from_totals(statistics), statistics, from_totals)}
