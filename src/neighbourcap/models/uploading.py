"""Uploading a model to the Hub."""

import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi

from ..errors import SettingError
from ..storage import write_text
from .stored_files import CARD_FILE, CURVES_FILE


class Uploads:
    """Takes the place of transformers' uploader, which handles only one level of folders."""

    save_pretrained: Any

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        token: bool | str | None = None,
        revision: str | None = None,
        commit_message: str = "Upload model",
        commit_description: str | None = None,
        create_pr: bool = False,
        card: str | os.PathLike[str] | None = None,
        **save_options: Any,
    ) -> Any:
        """Upload the model, its processor and its memory, which holds the training captions as text.

        `card` is a folder with a README.md. Its training curves and predictions go along.
        """
        if card is not None and not Path(card, CARD_FILE).is_file():
            raise SettingError(f"{card} isn't the folder of a model card: it has no {CARD_FILE}.")
        api = HfApi(token=token)
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        if revision is not None and not revision.startswith("refs/pr"):
            api.create_branch(repo_id, branch=revision, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder, **save_options)
            if card is not None:
                _copy_card(Path(card), Path(folder), repo_id)
            return api.upload_folder(
                repo_id=repo_id,
                folder_path=folder,
                revision=revision,
                commit_message=commit_message,
                commit_description=commit_description,
                create_pr=create_pr,
                delete_patterns=["*memory/segment-*"],
            )


def _copy_card(source: Path, target: Path, repo_id: str) -> None:
    """The card's example then loads the model from the Hub."""
    text = (source / CARD_FILE).read_text(encoding="utf-8")
    write_text(target / CARD_FILE, re.sub(r'(?<=captioner = neighbourcap\.pipeline\(")[^"]*', repo_id, text))
    for file in (*source.glob(CURVES_FILE), *source.glob("predictions*.json")):
        shutil.copyfile(file, target / file.name)
