"""What each step sees and how fast it learns. Both follow from the step's number, so resuming needs no more."""

import math
from functools import lru_cache

import numpy as np

from .arguments import CaptionTrainingArguments

_USUAL_EPOCHS = 12
_FEWEST_STEPS = 1000  # a small collection has too few batches to learn from in the usual epochs
_MOST_EPOCHS = 100


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, images: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(images)


def rows_of_step(step: int, batch_size: int, images: int, seed: int) -> list[int]:
    """The epochs form one stream of shuffled images, so every batch is full and no image is dropped."""
    places = (divmod(place, images) for place in range(step * batch_size, (step + 1) * batch_size))
    return [int(_epoch_order(seed, epoch, images)[position]) for epoch, position in places]


def steps_for_epochs(args: CaptionTrainingArguments, images: int) -> int:
    assert args.global_batch_size is not None
    per_epoch = images / args.global_batch_size
    if args.num_train_epochs is not None:
        return math.ceil(args.num_train_epochs * per_epoch)
    return math.ceil(max(_USUAL_EPOCHS * per_epoch, min(_FEWEST_STEPS, _MOST_EPOCHS * per_epoch)))


def learning_rate(args: CaptionTrainingArguments, step: int, images: int) -> float:
    assert args.max_steps is not None
    assert args.global_batch_size is not None
    warmup = args.warmup_steps or int(args.warmup_ratio * args.max_steps)
    if step < warmup:
        return args.learning_rate * (step + 1) / warmup
    done = (step - warmup) / max(args.max_steps - warmup, 1)
    factors = {
        "linear": 1 - done,
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "constant": 1.0,
        "step": args.lr_decay_factor ** (step * args.global_batch_size / images // args.lr_decay_epochs),
    }
    return args.learning_rate * factors[args.lr_scheduler_type]
