"""BLEU, ROUGE-L and CIDEr through pycocoevalcap's scorers. None of them needs Java."""

from functools import partial

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import BleuScorer
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from .measurement import Corpus, Measurement
from .ngrams import ORDERS


def _by_image(corpus: Corpus) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    return dict(enumerate(corpus.references)), {image: [text] for image, text in enumerate(corpus.predictions)}


def _bleu_from_totals(totals: np.ndarray, order: int) -> np.ndarray:
    # The small terms are pycocoevalcap's guards against zero counts.
    length_ratio = (totals[:, 0] + 1e-15) / (totals[:, 1] + 1e-9)
    precisions = (totals[:, 2 : 2 + ORDERS] + 1e-15) / (totals[:, 2 + ORDERS :] + 1e-9)
    return precisions[:, :order].prod(axis=1) ** (1 / order) * np.exp(np.minimum(0, 1 - 1 / length_ratio))


def bleu(corpus: Corpus) -> dict[str, Measurement]:
    scorer = BleuScorer(n=ORDERS)
    for prediction, references in zip(corpus.predictions, corpus.references, strict=True):
        scorer.cook_append(prediction, references)
    scores, per_image = scorer.compute_score(option="closest")
    rows = []
    for image in scorer.ctest:
        _, closest = min((abs(length - image["testlen"]), length) for length in image["reflen"])
        rows.append([image["testlen"], closest, *image["correct"], *image["guess"]])
    statistics = np.array(rows, dtype=float)
    return {
        f"bleu_{order}": Measurement(score, np.array(values), statistics, partial(_bleu_from_totals, order=order))
        for order, (score, values) in enumerate(zip(scores, per_image, strict=True), start=1)
    }


def rouge_l(corpus: Corpus) -> dict[str, Measurement]:
    return {"rouge_l": Measurement.mean_of(Rouge().compute_score(*_by_image(corpus))[1])}


def cider(corpus: Corpus) -> dict[str, Measurement]:
    return {"cider": Measurement.mean_of(Cider().compute_score(*_by_image(corpus))[1])}
