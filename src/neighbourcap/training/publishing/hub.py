"""Pushing a run to the Hub in the background, and fetching its checkpoint back."""

import logging
import shutil
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, snapshot_download
from transformers import TrainerCallback

from ...errors import SettingError, TrainingError
from ...memory.memory import NeighbourMemory
from ...models.configuration_base import BACKBONE_FOLDER, MEMORY_FOLDER
from ...models.sharing import Sharing, remove_local_paths
from ...models.stored_files import CARD_FILE
from ...models.uploading import MODEL_FILES, naming_refusal, one_line, open_repo
from ...storage import PARTIAL_PREFIX, link_or_copy, read_json, unique_name, write_json
from ..checkpoints import STATE_FILE

logger = logging.getLogger(__name__)
_RUN = "run"  # apart from the root, so that a model that is there stays whole until the new one is done
HUB_CHECKPOINT = f"{_RUN}/last-checkpoint"
_RUN_FILES = [f"{HUB_CHECKPOINT}/*", *(f"{_RUN}/{pattern}" for pattern in MODEL_FILES)]
_RETRY_SECONDS = (1, 4, 15)


class PushError(TrainingError):
    """The run is whole on disk, but not on the Hub."""

    def __init__(self, message: str, scores: dict[str, Any]) -> None:
        super().__init__(message)
        self.scores = scores


class HubPublisher(TrainerCallback):
    """Creating it checks the credentials. After that, no failure of the Hub stops the training."""

    def __init__(self, args: Any) -> None:
        self._folder, self._api = Path(args.output_dir), HfApi(token=args.hub_token)
        wanted = args.hub_model_id or self._folder.resolve().name
        with naming_refusal(wanted, TrainingError):
            self.repo_id = open_repo(self._api, wanted, args.hub_private_repo)
            self._api.auth_check(self.repo_id, write=True)  # an existing repository is accepted without the right
        logger.warning("This run is pushed to %s. Its memory holds the training captions as text.", self.repo_id)
        self._uploader, self._newest = ThreadPoolExecutor(1), Future[str | None]()

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Returns at once. While an upload runs, only the newest checkpoint waits for its turn."""
        name, staging = f"checkpoint-{state.global_step}", self._folder / f"{PARTIAL_PREFIX}{unique_name()}"
        try:  # links of its own, since the checkpoint may be rotated away during the upload
            self._stage({name: HUB_CHECKPOINT, BACKBONE_FOLDER: f"{_RUN}/{BACKBONE_FOLDER}"}, staging, _RUN)
        except (OSError, SettingError) as error:
            logger.warning("%s isn't pushed: %s", name, error)
            shutil.rmtree(staging, ignore_errors=True)
            return
        self._newest.cancel()
        self._newest = self._uploader.submit(self._upload, staging, [_RUN], f"Save {name}", _RUN_FILES)
        self._newest.add_done_callback(lambda _: shutil.rmtree(staging, ignore_errors=True))

    def close(self) -> None:
        if self._newest.running():
            logger.info("Finishing the upload to %s.", self.repo_id)
        self._uploader.shutdown()

    def push_model(self, names: Sequence[str]) -> str | None:
        """Returns what went wrong, if anything did. A card that the Hub refuses doesn't hold the model back."""
        self.close()
        message, without_card = "Upload the trained model", [name for name in names if name != CARD_FILE]
        with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=self._folder) as staging:
            self._stage({name: name for name in names if name != MEMORY_FOLDER}, Path(staging), "")
            if not (reason := self._upload(Path(staging), names, message, MODEL_FILES)):
                logger.info("Pushed to %s/%s", self._api.endpoint, self.repo_id)
                return None
            missing = "model" if self._upload(Path(staging), without_card, message, MODEL_FILES) else "model's card"
        return (
            f"The {missing} didn't reach {self.repo_id}: {reason}\nThe model is whole in {self._folder}. "
            "The same command with `--resume_from_checkpoint true` pushes it again."
        )

    def _stage(self, places: dict[str, str], staging: Path, memory_in: str) -> None:
        """The run's files in their places on the Hub, and its memory, without what is the user's own."""
        for name, place in places.items():
            if (source := self._folder / name).is_dir():
                shutil.copytree(source, staging / place, copy_function=link_or_copy)
            elif source.exists():
                link_or_copy(source, staging / place)
        if (own := self._folder / MEMORY_FOLDER).is_dir():
            memory = NeighbourMemory.load(own)
            shared = Sharing(with_taught=False).save(memory, staging / memory_in / MEMORY_FOLDER, memory.fingerprint)
            for state in staging.rglob(STATE_FILE):  # or a resumed run would take the memory for an edited one
                write_json(state, read_json(state) | {"memory_fingerprint": shared.fingerprint})
        remove_local_paths(staging)

    def _upload(self, folder: Path, names: Sequence[str], message: str, replaced: list[str]) -> str | None:
        """Returns the reason for a failure."""
        wanted = [*names, *(f"{name}/*" for name in names)]
        files: Any = {"allow_patterns": wanted, "ignore_patterns": ["*.lock"], "delete_patterns": replaced}
        for pause in (*_RETRY_SECONDS, None):
            try:
                self._api.upload_folder(repo_id=self.repo_id, folder_path=folder, commit_message=message, **files)
                return None
            except Exception as error:
                then = "Giving up on this one." if pause is None else f"Trying again in {pause} s."
                logger.warning("The upload to %s failed: %s %s", self.repo_id, reason := one_line(error), then)
                time.sleep(pause or 0)
        return reason


def download_checkpoint(repo_id: str, token: str | None) -> Path:
    try:
        checkpoint = Path(snapshot_download(repo_id, allow_patterns=f"{_RUN}/*", token=token), HUB_CHECKPOINT)
    except Exception as error:
        raise SettingError(f"{repo_id} is no checkpoint here, and the Hub didn't give it: {one_line(error)}") from error
    if not checkpoint.is_dir():
        raise SettingError(f"{repo_id} on the Hub holds no {HUB_CHECKPOINT}.")
    return checkpoint
