"""One optimiser step, shared among processes and split into batches that fit."""

import math
from collections import defaultdict
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from ..data.processes import Processes
from .arguments import CaptionTrainingArguments
from .objectives import CrossEntropy, SelfCritical
from .schedule import learning_rate, rows_of_step


class NotFiniteError(ArithmeticError):
    """The loss or the gradient isn't a number. The weights haven't been changed."""


class Stepper:
    def __init__(
        self,
        accelerator: Accelerator,
        processes: Processes,
        objective: CrossEntropy | SelfCritical,
        args: CaptionTrainingArguments,
    ) -> None:
        self.accelerator, self.processes, self.objective, self.args = accelerator, processes, objective, args
        self.model, self.images = objective.model, len(objective.collator.split)
        matrices = [weight for weight in self.model.parameters() if weight.ndim > 1]
        vectors = [weight for weight in self.model.parameters() if weight.ndim <= 1]
        groups = [{"params": matrices, "weight_decay": args.weight_decay}, {"params": vectors, "weight_decay": 0.0}]
        self._adam = torch.optim.AdamW(groups, lr=args.learning_rate, fused=True)
        self._wrapped, self._optimizer = accelerator.prepare(self.model, self._adam)
        # Steps turn mixed precision on themselves, so that validation sees the model as its users will.
        accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)

    def step(self, step: int) -> dict[str, float]:
        """Take step number `step`, counted from 0, and return what there is to log."""
        args = self.args
        assert args.max_steps is not None
        assert args.global_batch_size is not None
        # Seeding each step makes a resumed run exact without storing any generator.
        rng = np.random.default_rng([args.seed, step, self.processes.index, 1])
        torch.manual_seed(int(rng.integers(2**63)))
        rows = self.processes.share(rows_of_step(step, args.global_batch_size, self.images, args.seed))
        size, progress = args.per_device_train_batch_size, step / args.max_steps
        batches = [self.objective.batch(rows[start : start + size], rng) for start in range(0, len(rows), size)]
        total_weight = sum(self.processes.gather(sum(batch.weight for batch in batches)))

        self.model.train()
        self._optimizer.zero_grad()
        sums: dict[str, Any] = defaultdict(float)
        for batch in batches:
            share = batch.weight / total_weight
            with nullcontext() if batch is batches[-1] else self.accelerator.no_sync(self._wrapped):
                with self.accelerator.autocast():
                    loss, logs = self.objective.loss(self._wrapped, batch, progress)
                self.accelerator.backward(loss * share * self.processes.count)  # DDP divides by the count
            for name, value in (logs | {"loss": loss}).items():
                sums[name] += share * (value.detach() if isinstance(value, Tensor) else value)
        for weight in self.objective.frozen_parameters(progress):
            weight.grad = None
        norm = float(self.accelerator.clip_grad_norm_(self.model.parameters(), args.max_grad_norm or math.inf))
        shares = self.processes.gather({name: float(value) for name, value in sums.items()})
        logs = {name: sum(share[name] for share in shares) for name in sums}
        # Under fp16 an infinite gradient is routine: the scaler skips the step and lowers its scale.
        if not math.isfinite(logs["loss"]) or not (math.isfinite(norm) or self.accelerator.scaler):
            if self.accelerator.scaler:
                self.accelerator.scaler.update()  # or it would refuse the next step
            raise NotFiniteError
        for group in self._adam.param_groups:
            group["lr"] = logs["learning_rate"] = learning_rate(args, step, self.images)
        self._optimizer.step()
        return logs

    def optimizer_tensors(self) -> dict[str, Tensor]:
        state = self._adam.state_dict()["state"]
        return {f"{index}.{name}": value.cpu() for index, moments in state.items() for name, value in moments.items()}

    def restore_optimizer(self, tensors: dict[str, Tensor]) -> None:
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            index, name = key.split(".")
            state[int(index)][name] = value.clone()
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state})

    def weights(self) -> dict[str, Tensor]:
        return {name: weight.to("cpu", copy=True) for name, weight in self.model.state_dict().items()}
