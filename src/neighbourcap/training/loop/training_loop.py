"""The training loop: steps, validation, checkpoints, and the ways in which a run ends."""

import logging
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event, current_thread, main_thread
from typing import Any, NoReturn

from torch import Tensor

from ...errors import TrainingError
from ..checkpoints import TrainerState, read_tensors, save_checkpoint
from ..validation import Validation
from .optimiser import optimizer_state, restore_optimizer
from .reporting import Callbacks, Reporter
from .stepper import Stepper

logger = logging.getLogger(__name__)
_GO_ON = "Go on with --resume_from_checkpoint true."


class TrainingLoop:
    """Leaves the best weights in the model and in the output folder; the last ones, if there is no validation."""

    def __init__(
        self, stepper: Stepper, state: TrainerState, validation: Validation | None, callbacks: Sequence[Any]
    ) -> None:
        self.stepper, self.state, self.validation = stepper, state, validation
        self.model, self.args, self.processes = stepper.model, stepper.args, stepper.processes
        self.callbacks = Callbacks(callbacks, stepper, state)
        stepper.tell = self.callbacks.tell
        self._best: dict[str, Tensor] | None = None
        self._last_good: dict[str, Tensor] | None = None
        self._in_epoch = False

    def run(self, checkpoint: Path | None) -> None:
        args, state, scaler = self.args, self.state, self.stepper.accelerator.scaler
        if checkpoint is not None:
            moments, self._best = read_tensors(checkpoint, state)
            restore_optimizer(self.stepper.optimizer, moments, state.optimizer_values)
            if state.scaler and scaler:
                scaler.load_state_dict(state.scaler)
            logger.info("Resuming from %s at step %d.", checkpoint, state.global_step)
        self._reporter = Reporter(self.stepper, state, self.callbacks)
        self._began = time.perf_counter() - state.train_seconds
        with closing(self._reporter), _deferred_signals() as signalled:
            self.callbacks.ask("on_train_begin")
            while state.validation_due or not self._is_done():
                if not state.validation_due:
                    self._step()
                if state.validation_due:
                    self._validate(signalled)
                interrupted = any(self.processes.gather(signalled.is_set()))
                is_save_step = state.global_step and state.global_step % state.save_steps == 0
                if interrupted or is_save_step or self.callbacks.control.should_save or self._is_done():
                    self._save()
                if interrupted:
                    raise KeyboardInterrupt(f"Saved at step {state.global_step}. {_GO_ON}")
            # Weights at which a callback stopped get their chance, but after the checkpoint, so that resuming is exact.
            validated = [row["step"] for row in state.log_history if "eval_cider" in row]
            if self.validation and state.global_step not in validated:
                self._validate(None)
        if state.global_step < args.max_steps and not self.callbacks.control.should_training_stop:
            logger.info("Stopped early: no gain in %d validations.", state.evaluations_without_gain)
        self._keep(self._best)
        self.callbacks.ask("on_train_end")

    def _is_done(self) -> bool:
        state, patience = self.state, self.args.early_stopping_patience
        out_of_patience = patience is not None and state.evaluations_without_gain >= patience
        return out_of_patience or self.callbacks.control.should_training_stop or state.global_step >= state.max_steps

    def _step(self) -> None:
        args, state, callbacks = self.args, self.state, self.callbacks
        if not self._in_epoch:
            callbacks.tell("on_epoch_begin")
        callbacks.control.should_log = callbacks.control.should_evaluate = callbacks.control.should_save = False
        callbacks.tell("on_step_begin")
        # Weights count as good once they have given a finite loss. Only needed until validation has found a best.
        is_snapshot = self._best is None and (state.global_step % args.logging_steps == 0 or self._last_good is None)
        snapshot, epoch = self.stepper.weights() if is_snapshot else None, int(state.epoch)
        try:
            state.unlogged.append(self.stepper.step(state.global_step))
        except FloatingPointError:
            self._fail()
        self._last_good = snapshot or self._last_good
        state.global_step += 1
        state.epoch = state.global_step * args.global_batch_size / self.stepper.images
        callbacks.ask("on_step_end")
        self._in_epoch = int(state.epoch) == epoch and not self._is_done()
        if not self._in_epoch:
            callbacks.ask("on_epoch_end")
        is_last = state.global_step == args.max_steps
        self._reporter.step_done(is_last or callbacks.control.should_log or state.global_step % args.logging_steps == 0)
        is_eval_step = is_last or callbacks.control.should_evaluate or state.global_step % args.eval_steps == 0
        state.validation_due = is_eval_step and self.validation is not None

    def _validate(self, signalled: Event | None) -> None:
        assert self.validation is not None
        self._check_weights()
        if (scores := self.validation.scores(["cider"], plain=True, stop=signalled)) is None:
            return  # cut short by a signal; it stays due for the resumed run
        state = self.state
        state.validation_due = False
        is_gain = state.best_cider is None or scores["cider"] > state.best_cider
        state.evaluations_without_gain = 0 if is_gain else state.evaluations_without_gain + 1
        if is_gain or scores["cider"] == state.best_cider:  # on a tie, as with one validation image, the later wins
            state.best_cider, state.best_step, self._best = scores["cider"], state.global_step, self.stepper.weights()
            self._keep(None)
        self._reporter.validated(scores)

    def _save(self) -> None:
        state, scaler = self.state, self.stepper.accelerator.scaler
        self._check_weights()
        state.train_seconds = time.perf_counter() - self._began
        state.scaler, state.stateful_callbacks = scaler.state_dict() if scaler else None, self.callbacks.states()
        if self.processes.is_main:
            moments, state.optimizer_values = optimizer_state(self.stepper.optimizer)
            save_checkpoint(self.model, self.args, state, moments, self._best)
        self.processes.wait()
        self.callbacks.ask("on_save")  # it waits too: a launcher ends the others as soon as one process leaves

    def _check_weights(self) -> None:
        if not all(bool(weight.isfinite().all()) for weight in self.model.parameters()):
            self._fail()

    def _fail(self) -> NoReturn:
        if good := self._best or self._last_good:
            self._keep(good)
        kept = f"{self.args.output_dir} holds the last good model." if good else "No step had succeeded."
        raise TrainingError(
            f"The loss or its gradient is NaN or infinite at step {self.state.global_step + 1}. {kept} "
            "Try a lower --learning_rate, or --mixed_precision no."
        )

    def _keep(self, weights: dict[str, Tensor] | None) -> None:
        """Make `weights`, or the current ones, the output folder's model."""
        if weights is not None:
            self.model.load_state_dict(weights)
        self.model.save_pretrained(self.args.output_dir, is_main_process=self.processes.is_main)


@contextmanager
def _deferred_signals() -> Iterator[Event]:
    """Yield an event that a signal sets. Repeats are held back too, since launchers pass a Ctrl-C on again."""
    asked = Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if current_thread() is main_thread() else ()
    earlier = {number: signal.signal(number, lambda *_: asked.set()) for number in numbers}
    try:
        yield asked
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
