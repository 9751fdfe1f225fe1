"""The caption scores as an `evaluate` metric. Importing `evaluate` is slow, so no other module imports this."""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from ..errors import DataError
from .scores import check_metrics, score_captions

_INPUTS = """
Args:
    predictions: one caption for each image.
    references: a caption, or a list of captions, for each image.
    metrics, per_image, bootstrap, spice_dir: as in `score_captions`. An image's id is its position.
Returns:
    bleu_1 to bleu_4, meteor, rouge_l, cider and spice, multiplied by 100 as in the papers.
"""


def _as_list(references: Any) -> Any:
    return [references] if isinstance(references, str) else references


class CaptionMetric(evaluate.Metric):
    """BLEU, METEOR, ROUGE-L, CIDEr and SPICE, with no download.

    `metrics` and `spice_dir` can be given here, since `evaluate.combine` passes on no options.
    """

    def __init__(
        self, *args: Any, metrics: Sequence[str] | None = None, spice_dir: str | None = None, **kwargs: Any
    ) -> None:
        self._options: dict[str, Any] = {"metrics": check_metrics(metrics), "spice_dir": spice_dir}
        # On disk, metrics that are alive at once compete for one cache file. Only several processes need it.
        kwargs.setdefault("keep_in_memory", kwargs.get("num_process", 1) == 1)
        super().__init__(*args, **kwargs)

    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description="The scores of the COCO caption evaluation.",
            citation="",
            inputs_description=_INPUTS,
            features=datasets.Features({"predictions": text, "references": datasets.List(text)}),
        )

    def add(self, *, prediction: Any = None, reference: Any = None, **kwargs: Any) -> None:
        """Add one image's prediction and its references."""
        super().add(prediction=prediction, reference=_as_list(reference), **kwargs)

    def add_batch(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> None:
        """Add the predictions and references of several images."""
        if predictions is None or references is None or len(predictions) != len(references):
            raise DataError("Give `predictions` and `references`, with one entry in each for every image.")
        if not len(predictions):
            raise DataError("There are no predictions to score.")
        super().add_batch(predictions=predictions, references=[_as_list(texts) for texts in references], **kwargs)

    def _compute(self, predictions: list[str], references: list[list[str]], **options: Any) -> dict[str, Any]:
        ids = [str(row) for row in range(len(predictions))]
        return score_captions(
            dict(zip(ids, predictions, strict=True)), dict(zip(ids, references, strict=True)), **self._options | options
        )
