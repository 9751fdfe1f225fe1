"""A run's length, and what each step sees and how fast it learns. Resuming needs only the step's number."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ...errors import SettingError

logger = logging.getLogger(__name__)
_USUAL_EPOCHS = 12
_FEWEST_STEPS = 1000  # a small collection has too few batches to learn from in the usual epochs
_MOST_EPOCHS = 100
_FEWEST_TRIAL_STEPS = 4
_TRIAL_STEPS = 30
_TRIAL_SHARE = 0.01
_TRIAL_IMAGES = 64
_MARGIN = 0.92  # for checkpoints, and for a machine that slows as it warms


def with_length(args: Any, images: int, processes: int = 1) -> Any:
    """A copy of the arguments in which the global batch and `max_steps` are set."""
    usual_batch = args.per_device_train_batch_size * args.gradient_accumulation_steps * processes
    batch = args.global_batch_size or min(usual_batch, images)
    if batch < processes:
        raise SettingError(f"A global batch of {batch} can't be shared among {processes} processes.")
    per_epoch = images / batch
    usual_steps = max(_USUAL_EPOCHS * per_epoch, min(_FEWEST_STEPS, _MOST_EPOCHS * per_epoch))
    steps = args.num_train_epochs * per_epoch if args.num_train_epochs else usual_steps
    return replace(args, global_batch_size=batch, max_steps=args.max_steps or math.ceil(steps))


def steps_within_budget(stepper: Any, validation: Any) -> int:
    """Time a few steps and a little validation, then undo them. `stepper.args.max_steps` is the most that is wanted."""
    args, processes = stepper.args, stepper.processes
    budget, weights, began = 60 * args.max_train_minutes, stepper.weights(), time.perf_counter()
    durations: list[float] = []
    with suppress(FloatingPointError):  # the run itself will meet it, and say so
        for step in range(min(_TRIAL_STEPS, args.max_steps)):
            start = time.perf_counter()
            stepper.step(step)
            durations.append(time.perf_counter() - start)
            # After a few steps a model may predict nothing for a while, and those steps are too cheap.
            stepper.model.load_state_dict(weights)
            if step + 1 >= _FEWEST_TRIAL_STEPS and processes.gather(sum(durations))[0] > _TRIAL_SHARE * budget:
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


@lru_cache(maxsize=4)
def _epoch_order(seed: int, epoch: int, images: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(images)


def rows_of_step(step: int, batch_size: int, images: int, seed: int) -> list[int]:
    """The epochs form one stream of shuffled images, so every batch is full and no image is dropped."""
    places = (divmod(place, images) for place in range(step * batch_size, (step + 1) * batch_size))
    return [int(_epoch_order(seed, epoch, images)[position]) for epoch, position in places]


def learning_rate_factor(args: Any, images: int, step: int) -> float:
    warmup = args.warmup_steps or int(args.warmup_ratio * args.max_steps)
    if step < warmup:
        return (step + 1) / warmup
    done = (step - warmup) / max(args.max_steps - warmup, 1)
    return {
        "linear": 1 - done,
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "constant": 1.0,
        "step": args.lr_decay_factor ** (step * args.global_batch_size / images // args.lr_decay_epochs),
    }[args.lr_scheduler_type]
