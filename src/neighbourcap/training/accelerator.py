"""Accelerate, set up for a run."""

from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState

from ..data.processes import Processes
from ..errors import SettingError
from .arguments import CaptionTrainingArguments
from .run_folder import LOGS_FOLDER


def _gains_from_bf16(device: str) -> bool:
    """Only with instructions for it: emulated, it is up to a hundred times slower."""
    if device == "cpu":
        abilities = torch.cpu.get_capabilities()
        return bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))
    return device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def build_accelerator(args: CaptionTrainingArguments, processes: Processes) -> Accelerator:
    precision, device = args.mixed_precision, processes.device.type
    if precision == "auto":
        precision = "bf16" if _gains_from_bf16(device) else "no"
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
