"""A data set on the Hub, which is downloaded and then read like any folder."""

import difflib
import re
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import huggingface_hub
import yaml
from huggingface_hub.errors import LocalEntryNotFoundError

from ...errors import DataError, unknown_choice
from .options import DataOptions

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_hub_id(data: object, suffixes: tuple[str, ...]) -> bool:
    """`owner/name`, unless `owner` is a folder here or `name` ends like an annotation file."""
    if not isinstance(data, str) or not _HUB_ID.fullmatch(data):
        return False
    return not Path(data).parent.exists() and not data.lower().endswith(suffixes)


def no_such_path(data: str | Path) -> DataError:
    path = Path(data).expanduser()
    siblings = [item.name for item in path.parent.iterdir()] if path.parent.is_dir() else []
    nearest = difflib.get_close_matches(path.name, siblings, n=1)
    hint = f" Did you mean {path.parent / nearest[0]}?" if nearest else ""
    return DataError(f"There is no file or folder {data}.{hint}")


def download_dataset(repo_id: str, options: DataOptions) -> tuple[Path, list[str]]:
    """The folder in the Hub's cache, and patterns for the files in it that belong to other subsets."""
    card = _snapshot(repo_id, options, allow_patterns=["README.md"]) / "README.md"
    others = _other_subsets(card, repo_id, options.subset)
    return _snapshot(repo_id, options, ignore_patterns=others), others


def in_other_subset(path: str, root: Path, patterns: list[str]) -> bool:
    return any(fnmatch(Path(path).relative_to(root).as_posix(), pattern) for pattern in patterns)


def _snapshot(repo_id: str, options: DataOptions, **patterns: Any) -> Path:
    try:
        folder = huggingface_hub.snapshot_download(repo_id, repo_type="dataset", revision=options.revision, **patterns)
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
