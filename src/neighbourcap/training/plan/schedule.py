"""A run's length, and what each step sees and how fast it learns. Resuming needs only the step's number."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ...errors import SettingError

_USUAL_EPOCHS = 12
_FEWEST_STEPS = 1000  # a small collection has too few batches to learn from in the usual epochs
_MOST_EPOCHS = 100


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


@lru_cache(maxsize=2)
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
