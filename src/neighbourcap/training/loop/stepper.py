"""One optimiser step, shared among processes and split into batches that fit."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState
from torch import Tensor

from ...data.processes import Processes
from ...errors import SettingError
from ...photos.acceleration.allocator import reuse_freed_memory
from ...photos.acceleration.switch import gains_from_bf16
from ..objectives import Objective
from ..plan.schedule import rows_of_step
from ..run_folder import LOGS_FOLDER
from .optimiser import OptimiserChoice


class Stepper:
    def __init__(self, objective: Objective, args: Any, processes: Processes) -> None:
        self.objective, self.processes, self.accelerator = objective, processes, _accelerator(args, processes)
        reuse_freed_memory()
        self.model, self.images = objective.model, objective.images
        self._wrapped = self.accelerator.prepare(self.model)
        # Steps turn mixed precision on themselves, so that validation sees the model as its users will.
        self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)
        vars(self.model).pop("_is_accelerate_prepared", None)  # or a second run would skip preparing it
        self.tell: Callable[[str], None] = lambda event: None
        self.begin(args, OptimiserChoice())

    def begin(self, args: Any, choice: OptimiserChoice, step: int = 0) -> None:
        """Steps before this call, which only measure time, leave no trace in the optimiser."""
        self.args = args
        self.optimizer, self.scheduler = choice.build(self.model, args, self.images, step)
        self._scaled_optimizer = self.accelerator.prepare(self.optimizer)

    def step(self, step: int) -> dict[str, float]:
        """Take step number `step`, counted from 0, and return what there is to log."""
        args = self.args
        # Seeding each step makes a resumed run exact without storing any generator.
        rng = np.random.default_rng([args.seed, step, self.processes.index, 1])
        torch.manual_seed(int(rng.integers(2**63)))
        rows = self.processes.share(rows_of_step(step, args.global_batch_size, self.images, args.seed))
        size, progress = args.per_device_train_batch_size, step / args.max_steps
        batches = [self.objective.batch(rows[start : start + size], rng) for start in range(0, len(rows), size)]
        batches += self.objective.text_batches(step, args.global_batch_size, self.processes, len(batches), rng)
        total_weight = sum(self.processes.gather(sum(batch.weight for batch in batches)))

        self.model.train().zero_grad()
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
        self.accelerator.unscale_gradients(self._scaled_optimizer)
        norm = float(torch.nn.utils.clip_grad_norm_(self.model.parameters(), args.max_grad_norm or math.inf))
        shares = self.processes.gather({name: float(value) for name, value in sums.items()})
        logs = {name: sum(share[name] for share in shares) for name in sums}
        # Under fp16 an infinite gradient is routine: the scaler skips the step and lowers its scale.
        if not math.isfinite(logs["loss"]) or not (math.isfinite(norm) or self.accelerator.scaler):
            if self.accelerator.scaler:
                self.accelerator.scaler.update()  # or it would refuse the next step
            raise FloatingPointError  # before the weights are changed
        logs["learning_rate"] = float(self.optimizer.param_groups[0]["lr"])
        self.tell("on_pre_optimizer_step")
        self._scaled_optimizer.step()
        self.tell("on_optimizer_step")
        self.scheduler.step()
        return logs

    def weights(self) -> dict[str, Tensor]:
        return {name: weight.to("cpu", copy=True) for name, weight in self.model.state_dict().items()}


def _accelerator(args: Any, processes: Processes) -> Accelerator:
    precision, device = args.mixed_precision, processes.device.type
    if precision == "auto":
        precision = "bf16" if gains_from_bf16(device) else "no"
    if precision == "fp16" and device == "cpu":
        raise SettingError("mixed_precision fp16 needs a GPU.")
    # Accelerate keeps one device and precision per process; an earlier run here may have had others.
    AcceleratorState._reset_state(reset_partial_state=processes.count == 1)
    return Accelerator(
        cpu=device == "cpu",
        device_placement=False,  # the model is where `processes` says
        mixed_precision=precision,
        gradient_accumulation_steps=1,  # `Stepper` weighs the batches itself
        log_with=args.report_to or None,
        project_dir=Path(args.output_dir, LOGS_FOLDER),
        # Which weights a step uses depends on the neighbours that it found.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)],
    )
