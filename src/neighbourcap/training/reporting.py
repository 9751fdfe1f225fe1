"""What a run tells as it goes: the progress bar, trackers, and the plot of its curves."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers
from tqdm.auto import tqdm

from ..errors import MissingExtraError, unknown_choice
from ..metrics.pairing import logger as pairing_logger
from ..metrics.scores import logger as scores_logger
from ..storage import atomic_path
from .arguments import CaptionTrainingArguments
from .checkpoints import TrainerState

logger = logging.getLogger(__name__)
_SHOWN = ("loss", "reward", "dangling_share")
_PLOTTED = {"loss": "Loss", "attribute_loss": "Attribute loss", "reward": "Reward", "eval_cider": "Validation CIDEr"}


def check_trackers(names: list[str]) -> None:
    """Accelerate would drop a tracker that isn't installed without a word."""
    for name in names:
        if name not in LOGGER_TYPE_TO_CLASS:
            raise unknown_choice("tracker", name, LOGGER_TYPE_TO_CLASS)
        if name not in map(str, get_available_trackers()):
            raise MissingExtraError(f"report_to={name} needs {name}. Install it with: pip install {name}")


@contextmanager
def scoring_warnings_once() -> Iterator[None]:
    """Every validation scores the same images, and would repeat the same warnings."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        was_said = record.getMessage() in said
        said.add(record.getMessage())
        return not was_said

    with ExitStack() as stack:
        for source in (pairing_logger, scores_logger):
            source.addFilter(is_new)
            stack.callback(source.removeFilter, is_new)
        yield


class Reporter:
    def __init__(
        self, accelerator: Accelerator, args: CaptionTrainingArguments, state: TrainerState, images: int
    ) -> None:
        self._accelerator, self._args, self._state = accelerator, args, state
        self._epochs_per_step = (args.global_batch_size or 0) / images
        if args.report_to:
            settings = {name: value for name, value in args.to_dict().items() if isinstance(value, int | float | str)}
            accelerator.init_trackers("neighbourcap", settings)
        self._bar = tqdm(
            desc="Training",
            total=args.max_steps,
            initial=state.global_step,
            unit="step",
            smoothing=0.02,
            mininterval=0.5 if sys.stderr.isatty() else 15,  # a log file wants few lines
            disable=args.disable_tqdm or not accelerator.is_main_process,
        )

    def step_done(self, logs: dict[str, float]) -> None:
        state = self._state
        state.unlogged.append(logs)
        self._bar.update()
        if state.global_step % self._args.logging_steps == 0 or state.global_step == self._args.max_steps:
            means = {name: sum(step[name] for step in state.unlogged) / len(state.unlogged) for name in logs}
            state.unlogged.clear()
            self._record(means | {"learning_rate": logs["learning_rate"]})
            self._bar.set_postfix({name: f"{means[name]:.3f}" for name in _SHOWN if name in means}, refresh=False)

    def validated(self, scores: dict[str, Any]) -> None:
        self._record({f"eval_{name}": value for name, value in scores.items() if isinstance(value, float)})
        self._bar.clear()
        best = " (the best so far)" if self._state.best_step == self._state.global_step else ""
        logger.info("Step %d: validation CIDEr %.1f%s", self._state.global_step, scores["cider"], best)

    def _record(self, values: dict[str, float]) -> None:
        step = self._state.global_step
        self._state.log_history.append({"step": step, "epoch": step * self._epochs_per_step, **values})
        self._accelerator.log(values, step=step)

    def close(self) -> None:
        self._bar.close()
        for tracker in self._accelerator.trackers:
            tracker.finish()


def plot_curves(history: list[dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    names = [name for name in _PLOTTED if any(name in row for row in history)]
    if not names:
        return
    figure = Figure(figsize=(4 * len(names), 3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        steps, values = zip(*((row["step"], row[name]) for row in history if name in row), strict=True)
        axes.plot(steps, values, marker="o" if len(steps) < 40 else None, markersize=3)
        axes.set(title=_PLOTTED[name], xlabel="Step")
        axes.grid(alpha=0.3)
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=100)
