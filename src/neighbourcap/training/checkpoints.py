"""`checkpoint-<step>/`: a loadable model, and all that its run needs to go on. Nothing in it is a pickle."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import transformers
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..checksums import add_checksums, check_tensors
from ..errors import StorageError
from ..storage import FORMAT_VERSIONS, atomic_path, check_format, read_json, remove_folder, write_json

ARGUMENTS_FILE = "training_args.json"
STATE_FILE = "trainer_state.json"
OPTIMIZER_FILE = "optimizer.safetensors"
_BEST_FILE = "best.safetensors"


@dataclass
class TrainerState(transformers.TrainerState):
    """Callbacks also find the fields of transformers' state here. Only those below are stored."""

    format_version: int = FORMAT_VERSIONS["checkpoint"]
    global_step: int = 0
    best_cider: float | None = None
    best_step: int | None = None
    evaluations_without_gain: int = 0
    validation_due: bool = False
    train_seconds: float = 0.0
    data_fingerprint: str | None = None
    memory_fingerprint: str | None = None
    num_processes: int = 1
    cider_at_start: float | None = None
    optimizer: str | None = None
    optimizer_values: dict[str, Any] = field(default_factory=dict)
    stateful_callbacks: dict[str, Any] = field(default_factory=dict)
    scaler: dict[str, Any] | None = None
    unlogged: list[dict[str, float]] = field(default_factory=list)
    log_history: list[dict[str, float]] = field(default_factory=list)

    def stored(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in TrainerState.__annotations__}


def checkpoints_in(folder: Path) -> list[Path]:
    """Oldest first."""
    found = [path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(found, key=lambda path: int(path.name.split("-")[1]))


def save_checkpoint(
    model: Any, args: Any, state: TrainerState, optimizer: dict[str, Tensor], best_weights: dict[str, Tensor] | None
) -> None:
    """Older checkpoints go only once the new one is whole."""
    target = Path(args.output_dir, f"checkpoint-{state.global_step}")
    with atomic_path(target) as folder:
        folder.mkdir()
        save_file(optimizer, folder / OPTIMIZER_FILE)
        if best_weights is not None:
            save_file(best_weights, folder / _BEST_FILE)
        add_checksums(folder)
        model.save_pretrained(folder, as_checkpoint=True)
        write_json(folder / ARGUMENTS_FILE, args.to_dict())
        write_json(folder / STATE_FILE, state.stored())
        if target.exists():  # from before the run was taken back to an earlier checkpoint
            remove_folder(target)
    every = checkpoints_in(target.parent)
    for path in every[: every.index(target) + 1][: -args.save_total_limit] if args.save_total_limit else ():
        remove_folder(path)


def read_state(checkpoint: Path) -> TrainerState:
    stored = read_json(checkpoint / STATE_FILE)
    check_format("checkpoint", stored.get("format_version"), checkpoint)
    try:
        return TrainerState(**stored)
    except TypeError as error:
        raise StorageError(f"{checkpoint / STATE_FILE} is damaged: {error}") from error


def read_tensors(checkpoint: Path, state: TrainerState) -> tuple[dict[str, Tensor], dict[str, Tensor] | None]:
    """The optimiser's moments, and the best weights so far."""
    return _read(checkpoint / OPTIMIZER_FILE), None if state.best_step is None else _read(checkpoint / _BEST_FILE)


def _read(file: Path) -> dict[str, Tensor]:
    check_tensors(file)
    return {name: tensor.clone() for name, tensor in load_file(file).items()}  # the file is rotated away later
