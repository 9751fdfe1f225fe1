"""Accelerate, set up for a run."""

from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState

from ..data.processes import Processes
from ..errors import SettingError
from .arguments import CaptionTrainingArguments
from .run_folder import LOGS_FOLDER


def build_accelerator(args: CaptionTrainingArguments, processes: Processes) -> Accelerator:
    precision, device = args.mixed_precision, processes.device.type
    if precision == "auto":  # on most CPUs, half precision is far slower
        precision = "bf16" if device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False) else "no"
    if precision == "fp16" and device == "cpu":
        raise SettingError("mixed_precision fp16 needs a GPU.")
    # Accelerate keeps one precision per process; an earlier run here may have had another.
    AcceleratorState._reset_state()
    return Accelerator(
        cpu=device == "cpu",
        mixed_precision=precision,
        gradient_accumulation_steps=1,  # `Stepper` weighs the batches itself
        log_with=args.report_to or None,
        project_dir=Path(args.output_dir, LOGS_FOLDER),
        # Which weights a step uses depends on the neighbours that it found.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)],
    )
