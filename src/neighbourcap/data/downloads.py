"""What is downloaded into the Hugging Face cache: a data set on the Hub, and on request images given by URL."""

import re
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import huggingface_hub
import requests
import yaml
from huggingface_hub import cached_assets_path, constants
from huggingface_hub.errors import LocalEntryNotFoundError

from ..errors import DataError, unknown_choice
from ..storage import atomic_path, digest_bytes

MAX_DOWNLOAD_BYTES = 256 * 2**20
TIMEOUT_SECONDS = 30


def download_dataset(repo_id: str, subset: str | None, revision: str | None) -> tuple[Path, list[str]]:
    """The folder in the Hub's cache, and patterns for the files in it that belong to other subsets."""
    card = _snapshot(repo_id, revision, allow_patterns=["README.md"]) / "README.md"
    others = _other_subsets(card, repo_id, subset)
    return _snapshot(repo_id, revision, ignore_patterns=others), others


def _snapshot(repo_id: str, revision: str | None, **patterns: Any) -> Path:
    try:
        folder = huggingface_hub.snapshot_download(repo_id, repo_type="dataset", revision=revision, **patterns)
    except Exception as error:  # the client passes on the errors of its HTTP library as they are
        reason = str(error).strip().partition("\n")[0]
        if isinstance(error, LocalEntryNotFoundError):
            reason = "the Hub can't be reached, and the data set isn't in the cache"
        raise DataError(
            f"There is no file or folder {repo_id}, and no Hub data set of that name could be loaded: {reason}"
        ) from error
    return Path(folder)


def _other_subsets(card: Path, repo_id: str, subset: str | None) -> list[str]:
    try:
        configs = ((huggingface_hub.metadata_load(card) if card.is_file() else None) or {}).get("configs") or []
        patterns = {config["config_name"]: _patterns(config) for config in configs} or {"default": []}
        default = next((config["config_name"] for config in configs if config.get("default")), "default")
    except (yaml.YAMLError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(f"The card of {repo_id} has invalid metadata: {error!r}") from error
    if subset is not None and subset not in patterns:
        raise unknown_choice("subset", subset, patterns)
    chosen = subset or (next(iter(patterns)) if len(patterns) == 1 else default)
    if chosen not in patterns:
        raise DataError(f"{repo_id} has several subsets. Choose among {', '.join(patterns)} with --subset.")
    own = patterns.pop(chosen)
    return [
        pattern
        for listed in patterns.values()
        for pattern in listed
        if not any(fnmatch(mine, pattern) or fnmatch(pattern, mine) for mine in own)
    ]


def _patterns(files: Any) -> list[str]:
    if isinstance(files, dict):
        folder = f"{files['data_dir'].rstrip('/')}/" if files.get("data_dir") else ""
        return [folder + pattern for pattern in _patterns(files.get("data_files") or files.get("path") or "*")]
    return [files] if isinstance(files, str) else [pattern for item in files for pattern in _patterns(item)]


def download_image(url: str) -> str:
    """The path of the image's copy in the cache."""
    try:
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError("only http and https addresses are fetched")
        name = re.sub(r"[^\w.-]", "_", unquote(urlsplit(url).path.rpartition("/")[2]))[-50:].lstrip(".")
        target = cached_assets_path("neighbourcap", "images") / digest_bytes(url.encode()) / (name or "image")
        if target.is_file():
            return str(target)
        if constants.HF_HUB_OFFLINE:
            raise ValueError("it isn't in the cache, and HF_HUB_OFFLINE is set")
        content = bytearray()
        with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            for chunk in response.iter_content(2**16):
                content += chunk
                if len(content) > MAX_DOWNLOAD_BYTES:
                    raise ValueError(f"it is larger than {MAX_DOWNLOAD_BYTES // 2**20} MiB")
    except (requests.RequestException, ValueError) as error:
        raise DataError(f"{url[:200]}: {error}") from error
    with atomic_path(target) as partial:
        partial.write_bytes(content)
    return str(target)
