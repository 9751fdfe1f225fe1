"""`checkpoint-<step>/`: a loadable model, and all that its run needs to go on. Nothing in it is a pickle."""

import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor

from ..errors import StorageError
from ..models.modeling_base import CaptionModel
from ..models.stored_files import naming_damage
from ..storage import FORMAT_VERSIONS, atomic_path, check_format, read_json, remove_folder, write_json

ARGUMENTS_FILE = "training_args.json"
STATE_FILE = "trainer_state.json"
OPTIMIZER_FILE = "optimizer.safetensors"
_BEST_FILE = "best.safetensors"


@dataclass
class TrainerState:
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
    scaler: dict[str, Any] | None = None
    unlogged: list[dict[str, float]] = field(default_factory=list)
    log_history: list[dict[str, float]] = field(default_factory=list)


def checkpoints_in(folder: Path) -> list[Path]:
    """Oldest first."""
    found = [path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(found, key=lambda path: int(path.name.split("-")[1]))


def save_checkpoint(
    run_folder: Path,
    model: CaptionModel,
    arguments: dict[str, Any],
    state: TrainerState,
    optimizer: dict[str, Tensor],
    best_weights: dict[str, Tensor] | None,
) -> Path:
    target = run_folder / f"checkpoint-{state.global_step}"
    with atomic_path(target) as folder:
        model.save_pretrained(folder, as_checkpoint=True)
        save_file(optimizer, folder / OPTIMIZER_FILE)
        if best_weights is not None:
            save_file(best_weights, folder / _BEST_FILE)
        write_json(folder / ARGUMENTS_FILE, arguments)
        write_json(folder / STATE_FILE, asdict(state))
        if target.exists():  # from before the run was taken back to an earlier checkpoint
            remove_folder(target)
    return target


def rotate_checkpoints(newest: Path, limit: int | None) -> None:
    every = checkpoints_in(newest.parent)
    if limit is not None:
        for path in every[: every.index(newest) + 1][:-limit]:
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
    with naming_damage(f"The checkpoint {checkpoint}"):
        best = None if state.best_step is None else load_file(checkpoint / _BEST_FILE)
        return load_file(checkpoint / OPTIMIZER_FILE), best and {name: weight.clone() for name, weight in best.items()}
