"""Pushing a run to the Hub in the background, and fetching its checkpoint back."""

import logging
import shutil
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import HfApi, snapshot_download

from ..errors import SettingError, TrainingError
from ..models.configuration_base import BACKBONE_FOLDER, MEMORY_FOLDER
from ..storage import PARTIAL_PREFIX, link_or_copy, unique_name
from .arguments import CaptionTrainingArguments

logger = logging.getLogger(__name__)
_RUN = "run"  # apart from the root, so that a model that is there stays whole until the new one is done
HUB_CHECKPOINT = f"{_RUN}/last-checkpoint"
_SHARED_FOLDERS = (MEMORY_FOLDER, BACKBONE_FOLDER)  # a checkpoint refers to these
_RETRY_SECONDS = (1, 4, 15)


class HubPublisher:
    """Creating it checks the credentials. After that, no failure of the Hub reaches the run."""

    def __init__(self, args: CaptionTrainingArguments) -> None:
        self._folder = Path(args.output_dir)
        self._api = HfApi(token=args.hub_token)
        wanted = args.hub_model_id or self._folder.resolve().name
        try:
            self.repo_id = self._api.create_repo(wanted, private=args.hub_private_repo, exist_ok=True).repo_id
            self._api.auth_check(self.repo_id, write=True)  # an existing repository is accepted without the right
            exposed = args.hub_private_repo and not self._api.repo_info(self.repo_id).private
        except Exception as error:
            raise TrainingError(
                f"Can't push to {wanted} on the Hub: {_first_line(error)}\n"
                "Log in with `hf auth login`, with a token that may write there, or leave out --push_to_hub."
            ) from error
        if exposed:
            raise TrainingError(f"{self.repo_id} exists and is public, but --hub_private_repo asks for a private one.")
        logger.warning(
            "This run is pushed to %s. The model's memory goes with it, and holds the training captions as text.",
            self.repo_id,
        )
        self._guard = threading.Lock()
        self._waiting: tuple[Path, str] | None = None
        self._worker: threading.Thread | None = None

    def push_checkpoint(self, checkpoint: Path) -> None:
        """Returns at once. While an upload runs, only the newest checkpoint waits for its turn."""
        staging = self._folder / f"{PARTIAL_PREFIX}{unique_name()}"
        try:  # links of its own, since the checkpoint may be rotated away during the upload
            shutil.copytree(checkpoint, staging / HUB_CHECKPOINT, copy_function=link_or_copy)
            for name in _SHARED_FOLDERS:
                if (self._folder / name).is_dir():
                    shutil.copytree(self._folder / name, staging / _RUN / name, copy_function=link_or_copy)
        except OSError as error:
            logger.warning("%s isn't pushed: %s", checkpoint.name, error)
            shutil.rmtree(staging, ignore_errors=True)
            return
        with self._guard:
            if self._waiting is not None:
                shutil.rmtree(self._waiting[0], ignore_errors=True)
            self._waiting = staging, f"Save {checkpoint.name}"
            if self._worker is None:
                self._worker = threading.Thread(target=self._work, daemon=True)
                self._worker.start()

    def _work(self) -> None:
        while True:
            with self._guard:
                if self._waiting is None:
                    self._worker = None
                    return
                (staging, message), self._waiting = self._waiting, None
            self._upload(staging, message, f"{_RUN}/")
            shutil.rmtree(staging, ignore_errors=True)

    def wait(self) -> None:
        if worker := self._worker:
            logger.info("Finishing the upload to %s.", self.repo_id)
            worker.join()

    def push_model(self, names: Sequence[str]) -> None:
        self.wait()
        if self._upload(self._folder, "Upload the trained model", "", [*names, *(f"{name}/*" for name in names)]):
            logger.info("Pushed to %s/%s", self._api.endpoint, self.repo_id)
        else:
            logger.warning("The model is whole in %s. `--resume_from_checkpoint true` pushes it again.", self._folder)

    def _upload(self, folder: Path, message: str, prefix: str, patterns: list[str] | None = None) -> bool:
        for pause in (*_RETRY_SECONDS, None):
            try:
                self._api.upload_folder(
                    repo_id=self.repo_id,
                    folder_path=folder,
                    commit_message=message,
                    allow_patterns=patterns,
                    ignore_patterns=["*.lock"],
                    delete_patterns=[f"{prefix}{MEMORY_FOLDER}/segment-*"],
                )
                return True
            except Exception as error:
                then = "Giving up on this one." if pause is None else f"Trying again in {pause} s."
                logger.warning("The upload to %s failed: %s %s", self.repo_id, _first_line(error), then)
                time.sleep(pause or 0)
        return False


def download_checkpoint(repo_id: str, token: str | None) -> Path:
    try:
        snapshot = snapshot_download(repo_id, allow_patterns=f"{_RUN}/*", token=token)
    except Exception as error:
        raise SettingError(
            f"{repo_id} is no checkpoint here, and the Hub didn't give it: {_first_line(error)}"
        ) from error
    if not Path(snapshot, HUB_CHECKPOINT).is_dir():
        raise SettingError(f"{repo_id} on the Hub holds no {HUB_CHECKPOINT}.")
    return Path(snapshot, HUB_CHECKPOINT)


def _first_line(error: Exception) -> str:
    return (str(error).strip() or repr(error)).splitlines()[0]
