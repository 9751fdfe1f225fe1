"""Working out a run's batch and length, once. A time budget becomes a number of steps here."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress

from ..errors import SettingError
from .schedule import steps_for_epochs
from .stepper import NotFiniteError, Stepper

logger = logging.getLogger(__name__)
_FEWEST_STEPS = 4
_TRIAL_STEPS = 30
_TRIAL_SHARE = 0.01
_TRIAL_IMAGES = 64
_MARGIN = 0.92  # for checkpoints, and for a machine that slows as it warms


def plan_run(stepper: Stepper, validate: Callable[[int], object], validation_images: int) -> float:
    """Fill in whichever of the global batch, `max_steps` and `eval_steps` is unset. Returns the seconds that took."""
    args, processes, began = stepper.args, stepper.processes.count, time.perf_counter()
    usual_batch = args.per_device_train_batch_size * args.gradient_accumulation_steps * processes
    batch = args.global_batch_size = args.global_batch_size or min(usual_batch, stepper.images)
    if batch < processes:
        raise SettingError(f"A global batch of {batch} can't be shared among {processes} processes.")
    if args.max_steps is None:
        args.max_steps = steps_for_epochs(args, stepper.images)
        if args.max_train_minutes is not None:
            args.max_steps = _steps_within_budget(stepper, validate, validation_images)
    args.eval_steps = args.eval_steps or math.ceil(args.max_steps / args.num_evaluations)
    logger.info(
        "Training %.1f million parameters on %d images: %d steps of %d, %.1f epochs.",
        *(stepper.model.num_parameters() / 1e6, stepper.images, args.max_steps, batch),
        args.max_steps * batch / stepper.images,
    )
    return time.perf_counter() - began


def _steps_within_budget(stepper: Stepper, validate: Callable[[int], object], validation_images: int) -> int:
    """Time a few steps and a little validation, then undo them. `args.max_steps` is the most that is wanted."""
    args, processes = stepper.args, stepper.processes
    assert args.max_train_minutes is not None
    assert args.max_steps is not None
    budget, weights, began = 60 * args.max_train_minutes, stepper.weights(), time.perf_counter()
    durations: list[float] = []
    with suppress(NotFiniteError):  # the run itself will meet it, and say so
        for step in range(min(_TRIAL_STEPS, args.max_steps)):
            start = time.perf_counter()
            stepper.step(step)
            durations.append(time.perf_counter() - start)
            # After a few steps an attribute model predicts nothing for a while, and those steps are too cheap.
            stepper.model.load_state_dict(weights)
            if step + 1 >= _FEWEST_STEPS and processes.gather(sum(durations))[0] > _TRIAL_SHARE * budget:
                break
    stepper.restore_optimizer({})
    timed = durations[len(durations) // 2 :] or [0.0]  # the first steps compile kernels and claim memory
    per_step, per_validation = sum(timed) / len(timed), 0.0
    if validation_images:
        sample, start = min(validation_images, _TRIAL_IMAGES * processes.count), time.perf_counter()
        validate(sample)
        per_validation = (time.perf_counter() - start) * validation_images / sample

    left = _MARGIN * budget - (time.perf_counter() - began)
    if args.eval_steps:
        per_step += per_validation / args.eval_steps
        left -= per_validation
    else:
        # Validation never takes more than half of a very small budget's steps.
        left = max(left - per_validation * (args.num_evaluations + bool(args.model_name_or_path)), left / 2)
    steps = processes.gather(max(1, min(args.max_steps, int(left / max(per_step, 1e-6)))))[0]
    logger.info("A step takes %.2f s: %d steps fit into %g minutes.", per_step, steps, args.max_train_minutes)
    return steps
