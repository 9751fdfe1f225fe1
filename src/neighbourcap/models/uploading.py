"""Uploading a model to the Hub."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi
from huggingface_hub.utils import httpx

from ..errors import NeighbourcapError, SettingError
from ..storage import write_text
from .sharing import remove_local_paths
from .stored_files import CARD_FILE, CURVES_FILE

# What an upload removes of the model that it replaces. `*` also matches slashes, so no pattern may begin with one:
# a run's checkpoint and the user's own folders must stay.
MODEL_FILES = [
    *("model.safetensors", "memory/manifest.json", "memory/segment-*", "backbone/*.json", "backbone/*.safetensors"),
    *("member-[0-9]/*", "member-[0-9][0-9]/*", "model-*-of-*.safetensors", "model.safetensors.index.json"),
]
_NO_MEMORY = "\n## No memory\n\nThis copy comes without the memory, with which the scores above were measured.\n"


def open_repo(api: HfApi, repo_id: str, private: bool | None) -> str:
    """Create the repository unless it exists, and return its full id. The Hub ignores `private` for one that does."""
    repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
    if private and not api.repo_info(repo_id).private:
        raise SettingError(f"{repo_id} exists and is public, but a private repository was asked for.")
    return repo_id


def one_line(error: Exception) -> str:
    """The Hub gives its reason after the first line."""
    return " ".join(str(error).split()) or repr(error)


@contextmanager
def naming_refusal(repo_id: str, kind: type[NeighbourcapError]) -> Iterator[None]:
    try:
        yield
    except NeighbourcapError:
        raise
    except (OSError, ValueError, httpx.HTTPError) as error:
        raise kind(
            f"Can't push to {repo_id} on the Hub: {one_line(error)}\n"
            "Check the name, and log in with `hf auth login` and a token that may write there."
        ) from error


class StaysPrivate:
    """For a class that keeps transformers' uploader."""

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        repo_id = open_repo(HfApi(token=options.get("token")), repo_id, options.get("private"))
        return super().push_to_hub(repo_id, **options)  # type: ignore[misc]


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
        dry_run: bool = False,
        with_taught: bool = False,
        **save_options: Any,
    ) -> Any:
        """Upload the model, its processor and its memory, which holds the training captions as text.

        `card` is a folder with a README.md. Its training curves and predictions go along. Names, corrections and
        photos that were added after training go only `with_taught`, file names only `with_file_names`, and nothing of
        the memory `without_memory`. A `dry_run` contacts nobody, and returns the files' sizes by their names.
        """
        if card is not None and not Path(card, CARD_FILE).is_file():
            raise SettingError(f"{card} isn't the folder of a model card: it has no {CARD_FILE}.")
        api = HfApi(token=token)
        with tempfile.TemporaryDirectory() as name:
            self.save_pretrained(folder := Path(name), with_taught=with_taught, **save_options)
            remove_local_paths(folder)
            repo_id = repo_id if dry_run else open_repo(api, repo_id, private)
            if card is not None:
                _copy_card(Path(card), folder, repo_id, _NO_MEMORY if save_options.get("without_memory") else "")
            if dry_run:
                files = sorted(filter(Path.is_file, folder.rglob("*")))
                return {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}
            if revision is not None and not revision.startswith("refs/pr"):
                api.create_branch(repo_id, branch=revision, exist_ok=True)
            return api.upload_folder(
                repo_id=repo_id,
                folder_path=folder,
                revision=revision,
                commit_message=commit_message,
                commit_description=commit_description,
                create_pr=create_pr,
                delete_patterns=MODEL_FILES,
            )


def _copy_card(source: Path, target: Path, repo_id: str, note: str) -> None:
    """The card's example then loads the model from the Hub."""
    text = (source / CARD_FILE).read_text(encoding="utf-8")
    location = r'(?<=captioner = neighbourcap\.pipeline\(")(\\.|[^"\\])*'
    write_text(target / CARD_FILE, re.sub(location, repo_id, text) + note)
    for file in (*source.glob(CURVES_FILE), *source.glob("predictions*.json")):
        shutil.copyfile(file, target / file.name)
