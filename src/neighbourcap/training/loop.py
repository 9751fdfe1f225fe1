"""The training loop: steps, validation, checkpoints, and the ways in which a run ends."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from threading import Event
from typing import Any, NoReturn

from torch import Tensor

from ..errors import TrainingError
from .checkpoints import TrainerState, read_tensors, rotate_checkpoints, save_checkpoint
from .hub import HubPublisher
from .interrupts import deferred_signals
from .reporting import Reporter
from .stepper import NotFiniteError, Stepper

logger = logging.getLogger(__name__)


class TrainingLoop:
    """Leaves the best weights in the model and in the output folder; the last ones, if `validate` is None."""

    def __init__(
        self,
        stepper: Stepper,
        state: TrainerState,
        validate: Callable[[Event], dict[str, Any] | None] | None,
        publisher: HubPublisher | None,
    ) -> None:
        self.stepper, self.state, self.validate, self.publisher = stepper, state, validate, publisher
        self.model, self.args, self.processes = stepper.model, stepper.args, stepper.processes
        self.folder = Path(self.args.output_dir)
        self._best: dict[str, Tensor] | None = None
        self._last_good: dict[str, Tensor] | None = None

    def restore(self, checkpoint: Path) -> None:
        optimizer, self._best = read_tensors(checkpoint, self.state)
        self.stepper.restore_optimizer(optimizer)
        if self.state.scaler and self.stepper.accelerator.scaler:
            self.stepper.accelerator.scaler.load_state_dict(self.state.scaler)
        logger.info("Resuming from %s at step %d.", checkpoint, self.state.global_step)

    def run(self, starts_trained: bool) -> None:
        args, state = self.args, self.state
        self._reporter = Reporter(self.stepper.accelerator, args, state, self.stepper.images)
        self._began = time.perf_counter() - state.train_seconds
        state.validation_due |= (
            starts_trained and self.validate is not None
        )  # so that no result is worse than the start
        with closing(self._reporter), deferred_signals() as stop_asked:
            while state.validation_due or not self._is_done():
                if not state.validation_due:
                    self._step()
                if state.validation_due:
                    self._validate(stop_asked)
                must_stop = any(self.processes.gather(stop_asked.is_set()))
                is_save_step = state.global_step and state.global_step % (args.save_steps or args.eval_steps or 1) == 0
                if must_stop or is_save_step or self._is_done():
                    self._save()
                if must_stop:
                    raise KeyboardInterrupt(
                        f"Saved at step {state.global_step}. Go on with --resume_from_checkpoint true."
                    )
        if state.global_step < (args.max_steps or 0):
            logger.info("Stopped early: no gain in %d validations.", state.evaluations_without_gain)
        self._keep(self._best)

    def _is_done(self) -> bool:
        patience = self.args.early_stopping_patience
        out_of_patience = patience is not None and self.state.evaluations_without_gain >= patience
        return out_of_patience or self.state.global_step >= (self.args.max_steps or 0)

    def _step(self) -> None:
        args, state = self.args, self.state
        assert args.eval_steps is not None
        # Weights count as good once they have given a finite loss. Only needed until validation has found a best.
        is_snapshot = self._best is None and (state.global_step % args.logging_steps == 0 or self._last_good is None)
        snapshot = self.stepper.weights() if is_snapshot else None
        try:
            logs = self.stepper.step(state.global_step)
        except NotFiniteError:
            self._fail()
        self._last_good = snapshot or self._last_good
        state.global_step += 1
        self._reporter.step_done(logs)
        is_eval_step = state.global_step % args.eval_steps == 0 or state.global_step == args.max_steps
        state.validation_due = is_eval_step and self.validate is not None

    def _fail(self) -> NoReturn:
        good = self._best or self._last_good
        if good is not None:
            self._keep(good)
        kept = f"{self.folder} holds the last good model." if good else "No step had succeeded."
        raise TrainingError(
            f"The loss or its gradient is NaN or infinite at step {self.state.global_step + 1}. {kept} "
            "Try a lower --learning_rate, or --mixed_precision no."
        )

    def _validate(self, stop_asked: Event) -> None:
        assert self.validate is not None
        if not self._weights_are_finite():
            self._fail()
        if (scores := self.validate(stop_asked)) is None:
            return  # cut short by a signal; it stays due for the resumed run
        state = self.state
        state.validation_due = False
        is_gain = state.best_cider is None or scores["cider"] > state.best_cider
        state.evaluations_without_gain = 0 if is_gain else state.evaluations_without_gain + 1
        if is_gain or scores["cider"] == state.best_cider:  # on a tie, as with one validation image, the later wins
            state.best_cider, state.best_step, self._best = scores["cider"], state.global_step, self.stepper.weights()
            self._keep(None)
        self._reporter.validated(scores)

    def _weights_are_finite(self) -> bool:
        return all(bool(weight.isfinite().all()) for weight in self.model.parameters())

    def _keep(self, weights: dict[str, Tensor] | None) -> None:
        """Make `weights`, or the current ones, the output folder's model."""
        if weights is not None:
            self.model.load_state_dict(weights)
        self.model.save_pretrained(self.folder, is_main_process=self.processes.is_main)

    def _save(self) -> None:
        state, scaler = self.state, self.stepper.accelerator.scaler
        if not self._weights_are_finite():
            self._fail()
        state.train_seconds = time.perf_counter() - self._began
        state.scaler = scaler.state_dict() if scaler else None
        if self.processes.is_main:
            optimizer = self.stepper.optimizer_tensors()
            checkpoint = save_checkpoint(self.folder, self.model, self.args.to_dict(), state, optimizer, self._best)
            if self.publisher is not None:
                self.publisher.push_checkpoint(checkpoint)
            rotate_checkpoints(checkpoint, self.args.save_total_limit)
        self.processes.wait()  # a launcher ends the others as soon as one process leaves
