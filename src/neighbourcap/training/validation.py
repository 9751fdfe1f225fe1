"""Captioning and scoring held-out images, and saying whether fine-tuning helped."""

import time
from collections.abc import Sequence
from threading import Event
from typing import Any

from ..captioning.evaluation import predict, score_predictions
from ..data.extraction import CachedSplit
from ..data.processes import Processes
from ..models.search.search import PLAIN_SEARCH
from .checkpoints import TrainerState

_SAMPLES = 4


class Validation:
    def __init__(self, model: Any, split: CachedSplit, processes: Processes, args: Any) -> None:
        self._model, self._processes, self._images = model, processes, len(split)
        self._job = (model, [split], processes, args.per_device_eval_batch_size)

    def scores(self, metrics: Sequence[str], plain: bool = False, stop: Event | None = None) -> Any:
        """With the model's own decoding, or with `plain` beam search. None if `stop` was set meanwhile."""
        predictions = predict(*self._job, stop=stop, **PLAIN_SEARCH if plain else {})
        if stop is not None and any(self._processes.gather(stop.is_set())):
            return None
        scores = score_predictions(self._model, predictions, metrics=metrics) if self._processes.is_main else None
        return self._processes.gather(scores)[0]

    def seconds(self, sample: int) -> float:
        """How long plain search takes, going by the first images."""
        began = time.perf_counter()
        predict(*self._job, limit=sample, **PLAIN_SEARCH)
        return (time.perf_counter() - began) * max(self._images / sample, 1)


def sample_captions(model: Any, split: CachedSplit, processes: Processes) -> dict[str, str]:
    """For the first few photos, from the weights alone."""
    return predict(model, [split], processes, _SAMPLES, limit=_SAMPLES, **PLAIN_SEARCH).captions


def before_and_after(before: dict[str, str], after: dict[str, str]) -> str:
    return "\n".join(f"{name}\n  before: {before[name]}\n  after:  {after[name]}" for name in before)


def gain_over_start(state: TrainerState) -> dict[str, Any]:
    """By plain search, which also chose the best weights."""
    if (before := state.cider_at_start) is None or (after := state.best_cider) is None:
        return {}
    improved = round(after, 2) > round(before, 2)
    verdict = (
        f"Training {'improved' if improved else 'did not improve'} the model: validation CIDEr was {before:.2f} at "
        f"the start and is {after:.2f} now, both with plain beam search."
    )
    if state.best_step == 0:
        verdict += " No step beat the starting weights, so they were kept, with any new words and memory entries."
    return {"cider_at_start": before, "improved": improved, "verdict": verdict}
