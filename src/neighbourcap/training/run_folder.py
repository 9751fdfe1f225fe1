"""A run's output folder: who may write to it, and what a resumed run takes from it."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import SettingError, TrainingError
from ..models.configuration_base import BACKBONE_FOLDER, MEMORY_FOLDER
from ..models.stored_files import CARD_FILE, CURVES_FILE, SHIM_MODULE
from ..storage import read_json, remove_folder, remove_partials, writing
from .checkpoints import ARGUMENTS_FILE, OPTIMIZER_FILE, STATE_FILE, checkpoints_in
from .plan.arguments import CaptionTrainingArguments
from .publishing.hub import download_checkpoint

logger = logging.getLogger(__name__)
SCORES_FILE = "scores.json"
LOGS_FOLDER = "trackers"
_ELSEWHERE = "Choose another --output_dir."
PUBLISHED = (
    *("config.json", "generation_config.json", "model.safetensors", "processor_config.json", f"{SHIM_MODULE}.py"),
    *("tokenizer.json", "tokenizer_config.json", MEMORY_FOLDER, BACKBONE_FOLDER),
    *(ARGUMENTS_FILE, STATE_FILE, SCORES_FILE, CURVES_FILE, CARD_FILE),
)


def _run_files(folder: Path) -> list[Path]:
    return [path for name in (*PUBLISHED, LOGS_FOLDER) if (path := folder / name).exists()] + checkpoints_in(folder)


def find_earlier_run(args: CaptionTrainingArguments) -> tuple[Path | None, dict[str, Any]]:
    """The checkpoint to resume and the run's arguments. One that was stopped before its first has only those."""
    if not args.resume_from_checkpoint:
        return None, {}
    if checkpoint := _find_checkpoint(args.resume_from_checkpoint, args.output_dir, args.hub_token):
        return checkpoint, read_json(checkpoint / ARGUMENTS_FILE)
    return None, _arguments_in(Path(args.output_dir))


def _arguments_in(folder: Path) -> dict[str, Any]:
    return read_json(folder / ARGUMENTS_FILE) if (folder / ARGUMENTS_FILE).exists() else {}


def _find_checkpoint(resume: Any, output_dir: str, token: str | None) -> Path | None:
    """`resume` is True for the latest in `output_dir`, a checkpoint, a run's folder, or a Hub id."""
    folder = Path(output_dir if resume is True else resume)
    if (folder / OPTIMIZER_FILE).exists():
        return folder
    if found := checkpoints_in(folder):
        # A run that was taken back and given another length leaves later checkpoints of its earlier self.
        steps = _arguments_in(folder).get("max_steps")
        return next((path for path in reversed(found) if _arguments_in(path).get("max_steps") == steps), found[-1])
    if resume is True:
        return None
    if folder.exists() or folder.is_absolute() or len(folder.parts) != 2 or folder.parent.exists():
        raise SettingError(f"There is no checkpoint at {resume}.")
    return download_checkpoint(resume, token)


def check_output_dir(args: CaptionTrainingArguments, checkpoint: Path | None) -> bool:
    """Refuse to overwrite anything unasked. Returns whether an earlier run has to be cleared."""
    folder = Path(args.output_dir)
    if folder.is_file():
        raise SettingError(f"output_dir {folder} is a file.")
    earlier = _run_files(folder)
    if not earlier or (checkpoint is not None and checkpoint.resolve().parent == folder.resolve()):
        return False
    is_unfinished = (folder / ARGUMENTS_FILE).exists() and not (folder / SCORES_FILE).exists()
    if args.resume_from_checkpoint is True and is_unfinished:
        logger.warning("%s has no checkpoint yet, so the run starts again.", folder)
        return True
    if not any((folder / name).exists() for name in (ARGUMENTS_FILE, f"{SHIM_MODULE}.py")):
        raise TrainingError(f"{folder} holds a {earlier[0].name} that a run would replace. {_ELSEWHERE}")
    if not args.overwrite_output_dir:
        resume = "" if args.resume_from_checkpoint else " To continue that run, add --resume_from_checkpoint true."
        raise TrainingError(
            f"{folder} already holds {earlier[0].name}, from an earlier run or model. "
            f"Choose another --output_dir, or add --overwrite_output_dir.{resume}"
        )
    start = Path(args.model_name_or_path or "").resolve()
    if args.model_name_or_path and (start == folder.resolve() or start in [path.resolve() for path in earlier]):
        raise TrainingError(f"The run would overwrite {args.model_name_or_path}, which it starts from. {_ELSEWHERE}")
    return True


def clear_run(folder: Path) -> None:
    """Remove what a run writes, and nothing else."""
    # The memory outlasts the checkpoints that need it, and the arguments, which mark a run, go last.
    for path in sorted(_run_files(folder), key=lambda path: (path.name == ARGUMENTS_FILE, path.name == MEMORY_FOLDER)):
        remove_folder(path) if path.is_dir() else path.unlink()


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()  # an earlier run's lock file may be writable where the folder isn't
    try:
        held = FileLock(folder / ".run.lock").acquire(blocking=False)
    except Timeout:
        raise TrainingError(f"Another run is writing to {folder} right now.") from None
    with held:
        remove_partials(folder)
        yield
