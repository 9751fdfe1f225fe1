"""What can step into a run from outside: transformers' callbacks, Ctrl-C and SIGTERM."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from transformers.trainer_callback import ExportableState, TrainerControl

from ..checkpoints import TrainerState
from .stepper import Stepper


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


@contextmanager
def deferred_signals() -> Iterator[threading.Event]:
    """Yield an event that a signal sets. Repeats are held back too, since launchers pass a Ctrl-C on again."""
    asked = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, lambda *_: asked.set()) for number in numbers}
    try:
        yield asked
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
