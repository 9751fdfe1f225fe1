"""What a run tells as it goes: the progress bar, its log, trackers and transformers' callbacks."""

import logging
import math
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers
from tqdm.auto import tqdm
from transformers.trainer_callback import ExportableState, TrainerControl

from ...errors import MissingExtraError, unknown_choice
from ...metrics.pairing import logger as pairing_logger
from ...metrics.scores import logger as scores_logger
from ..checkpoints import TrainerState
from .stepper import Stepper

logger = logging.getLogger(__name__)
_SHOWN = ("loss", "reward", "dangling_share")


def check_trackers(names: list[str]) -> None:
    """Accelerate would drop a tracker that isn't installed without a word."""
    for name in names:
        if name not in LOGGER_TYPE_TO_CLASS:
            raise unknown_choice("tracker", name, LOGGER_TYPE_TO_CLASS)
        if name not in map(str, get_available_trackers()):
            raise MissingExtraError(f"report_to={name} needs {name}. Install it with: pip install {name}")


def warn_once(until: ExitStack) -> None:
    """Every validation scores the same images, and would repeat the same warnings."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        was_said = record.getMessage() in said
        said.add(record.getMessage())
        return not was_said

    for source in (pairing_logger, scores_logger):
        source.addFilter(is_new)
        until.callback(source.removeFilter, is_new)


class Callbacks:
    def __init__(self, callbacks: Sequence[Any], stepper: Stepper, state: TrainerState) -> None:
        self._callbacks, self._stepper, self._state, self.control = callbacks, stepper, state, TrainerControl()
        self._stateful = {type(each).__name__: each for each in callbacks if isinstance(each, ExportableState)}
        for name in self._stateful.keys() & state.stateful_callbacks.keys():
            vars(self._stateful[name]).update(state.stateful_callbacks[name].get("attributes", {}))

    def states(self) -> dict[str, Any]:
        return {name: callback.state() for name, callback in self._stateful.items()}

    def tell(self, event: str, **details: Any) -> None:
        stepper = self._stepper
        details |= {"model": stepper.model, "processing_class": stepper.model.tokenizer}
        details |= {"optimizer": stepper.optimizer, "lr_scheduler": stepper.scheduler}
        for callback in self._callbacks:
            self.control = getattr(callback, event)(stepper.args, self._state, self.control, **details) or self.control

    def ask(self, event: str, **details: Any) -> None:
        """Afterwards, what a callback wants on any process holds on all."""
        self.tell(event, **details)
        wishes = self._stepper.processes.gather(vars(self.control))
        vars(self.control).update({name: any(wish.get(name) for wish in wishes) for name in wishes[0]})


class Reporter:
    def __init__(self, stepper: Stepper, state: TrainerState, callbacks: Callbacks) -> None:
        accelerator, args = stepper.accelerator, stepper.args
        self._accelerator, self._state, self._callbacks = accelerator, state, callbacks
        # What transformers' callbacks read, and a checkpoint doesn't store.
        state.max_steps, state.logging_steps, state.eval_steps = args.max_steps, args.logging_steps, args.eval_steps
        state.save_steps, state.train_batch_size = args.save_steps or args.eval_steps, args.per_device_train_batch_size
        state.epoch = state.global_step * args.global_batch_size / stepper.images
        state.num_train_epochs = math.ceil(args.max_steps * args.global_batch_size / stepper.images)
        state.best_metric, state.best_global_step = state.best_cider, state.best_step
        state.is_world_process_zero = accelerator.is_main_process
        state.is_local_process_zero = accelerator.is_local_main_process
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

    def step_done(self, must_log: bool) -> None:
        self._bar.update()
        if must_log:
            steps, self._state.unlogged = self._state.unlogged, []
            means = {name: sum(step[name] for step in steps) / len(steps) for name in steps[-1]}
            self._record(means | {"learning_rate": steps[-1]["learning_rate"]})
            self._bar.set_postfix({name: f"{means[name]:.3f}" for name in _SHOWN if name in means}, refresh=False)

    def validated(self, scores: dict[str, Any]) -> None:
        state = self._state
        metrics = {f"eval_{name}": value for name, value in scores.items() if isinstance(value, float)}
        self._bar.clear()
        best = " (the best so far)" if state.best_step == state.global_step else ""
        logger.info("Step %d: validation CIDEr %.1f%s", state.global_step, scores["cider"], best)
        self._record(metrics)
        self._callbacks.ask("on_evaluate", metrics=metrics)  # early stopping compares with the earlier best
        state.best_metric, state.best_global_step = state.best_cider, state.best_step

    def _record(self, values: dict[str, float]) -> None:
        state = self._state
        state.log_history.append({"step": state.global_step, "epoch": state.epoch, **values})
        self._accelerator.log(values, step=state.global_step)
        self._callbacks.ask("on_log", logs=values | {"epoch": state.epoch})

    def close(self) -> None:
        self._bar.close()
        for tracker in self._accelerator.trackers:
            tracker.finish()
