"""A time budget becomes a number of steps."""

import logging
import time
from contextlib import suppress

from ..validation import Validation
from .stepper import NotFiniteError, Stepper

logger = logging.getLogger(__name__)
_FEWEST_STEPS = 4
_TRIAL_STEPS = 30
_TRIAL_SHARE = 0.01
_TRIAL_IMAGES = 64
_MARGIN = 0.92  # for checkpoints, and for a machine that slows as it warms


def steps_within_budget(stepper: Stepper, validation: Validation | None) -> int:
    """Time a few steps and a little validation, then undo them. `stepper.args.max_steps` is the most that is wanted."""
    args, processes = stepper.args, stepper.processes
    budget, weights, began = 60 * args.max_train_minutes, stepper.weights(), time.perf_counter()
    durations: list[float] = []
    with suppress(NotFiniteError):  # the run itself will meet it, and say so
        for step in range(min(_TRIAL_STEPS, args.max_steps)):
            start = time.perf_counter()
            stepper.step(step)
            durations.append(time.perf_counter() - start)
            # After a few steps a model may predict nothing for a while, and those steps are too cheap.
            stepper.model.load_state_dict(weights)
            if step + 1 >= _FEWEST_STEPS and processes.gather(sum(durations))[0] > _TRIAL_SHARE * budget:
                break
    timed = durations[len(durations) // 2 :] or [0.0]  # the first steps compile kernels and claim memory
    per_step = sum(timed) / len(timed)
    per_validation = validation.seconds(_TRIAL_IMAGES * processes.count) if validation else 0.0
    left = _MARGIN * budget - (time.perf_counter() - began)
    if args.eval_steps:
        per_step += per_validation / args.eval_steps
        left -= per_validation
    else:  # validation never takes more than half of a very small budget's steps
        left = max(left - per_validation * (args.num_evaluations + bool(args.model_name_or_path)), left / 2)
    steps = processes.gather(max(1, min(args.max_steps, int(left / max(per_step, 1e-6)))))[0]
    logger.info("A step takes %.2f s: %d steps fit into %g minutes.", per_step, steps, args.max_train_minutes)
    return steps
