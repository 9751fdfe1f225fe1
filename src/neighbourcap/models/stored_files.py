"""Finding the files of a saved model, in a folder or on the Hub.

It imports torch and transformers late, since `memory info` and `names list` need neither.
"""

import os
import posixpath
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..checksums import check_tensors
from ..errors import StorageError
from ..memory.contents import Contents
from ..memory.folder import MANIFEST, memory_files
from ..storage import digest_json, naming_damage, read_json

if TYPE_CHECKING:
    from ..memory.memory import NeighbourMemory

MEMORY_FOLDER = "memory"
BACKBONE_FOLDER = "backbone"
SHIM_MODULE = "load_neighbourcap"
CARD_FILE = "README.md"
CURVES_FILE = "curves.png"
TOKENIZER_FILE = "tokenizer.json"
STARTER = "starter"
STARTER_FOLDER = Path(__file__).resolve().parents[1] / STARTER
_ACCESS_OPTIONS = ("cache_dir", "token", "local_files_only")


def _with_starter(name: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """ "starter" is the model inside the package, unless a model or memory here has that name."""
    is_taken = any(Path(STARTER, file).is_file() for file in ("config.json", MANIFEST))
    return STARTER_FOLDER if name == STARTER and not is_taken else name


@dataclass(frozen=True)
class ModelSource:
    """A folder or a repository at one fixed revision, so that all files come from the same commit."""

    name: str
    options: dict[str, Any]

    @classmethod
    def resolve(cls, name: str | os.PathLike[str], kwargs: dict[str, Any]) -> "ModelSource":
        name, subfolder = os.fspath(_with_starter(name)), kwargs.get("subfolder") or ""
        access = {key: kwargs[key] for key in _ACCESS_OPTIONS if kwargs.get(key) is not None}
        if Path(name).is_dir():
            return cls(str(Path(name, subfolder).resolve()), access)
        if Path(name).is_absolute() or name.startswith((".", "~")) or name.count("/") > 1 or Path(name).exists():
            raise StorageError(f"{name} isn't a model: there is no such folder.")
        from transformers.utils.hub import resolve_revision

        revision = resolve_revision(name, kwargs.get("revision"), **access)
        download = {key: kwargs[key] for key in ("force_download", "proxies") if kwargs.get(key)}
        return cls(name, {**access, **download, "revision": revision, "subfolder": subfolder})

    def __str__(self) -> str:
        return posixpath.join(self.name, self.options.get("subfolder", "")).rstrip("/")

    @property
    def is_local(self) -> bool:
        return "subfolder" not in self.options

    @property
    def access(self) -> dict[str, Any]:
        """The options that hold for other repositories too."""
        return {key: self.options[key] for key in _ACCESS_OPTIONS if key in self.options}

    def below(self, folder: str) -> "ModelSource":
        if self.is_local:
            return ModelSource(os.path.normpath(Path(self.name, folder)), self.options)
        subfolder = posixpath.normpath(posixpath.join(self.options["subfolder"], folder))
        return ModelSource(self.name, {**self.options, "subfolder": subfolder})

    def file(self, name: str) -> Path:
        if self.is_local:
            if not Path(self.name, name).is_file():
                raise StorageError(f"{self} isn't a whole neighbourcap model: it has no {name}.")
            return Path(self.name, name)
        from transformers.utils.hub import cached_file

        try:
            found = cached_file(self.name, name, **self.options)
        except (OSError, ValueError) as error:
            reason = str(error).splitlines()[0]
            raise StorageError(f"{self} isn't a folder here, and the Hub didn't give its {name}: {reason}") from error
        if found is None:
            raise StorageError(f"{self} isn't a whole neighbourcap model: it has no {name}.")
        return Path(found)

    def weight_files(self) -> list[Path]:
        with suppress(StorageError):
            return [self.file("model.safetensors")]
        with suppress(StorageError), naming_damage(str(self)):  # saved with `max_shard_size`
            shards = read_json(self.file("model.safetensors.index.json"))["weight_map"].values()
            return [self.file(name) for name in sorted(set(shards))]
        return []  # loading will say what is missing

    def check(self, weights: "ModelSource") -> None:
        """Refuse damaged `weights`, or a tokenizer here that isn't the one that they were saved with."""
        for file in weights.weight_files():
            expected = check_tensors(file).get("tokenizer")
            if expected and expected != tokenizer_checksum(tokenizer := self.file(TOKENIZER_FILE)):
                raise StorageError(f"{tokenizer} is damaged, or isn't the one that {file} was saved with.")

    def memory_folder(self) -> Path:
        """A memory on the Hub is downloaded."""
        if self.is_local:
            return Path(self.name)
        folder = self.file(MANIFEST).parent
        for name in memory_files(folder):
            self.file(name)
        return folder

    def memory(self) -> "NeighbourMemory":
        from ..memory.memory import NeighbourMemory

        return NeighbourMemory.load(self.memory_folder())


def tokenizer_checksum(file: Path) -> str:
    """Without the parts that transformers changes when a tokenizer is used, extended and saved again."""
    stored = read_json(file)
    return digest_json([stored.get(part) for part in ("normalizer", "pre_tokenizer", "model", "decoder")])


def open_memory(name: "str | os.PathLike[str] | NeighbourMemory") -> "NeighbourMemory":
    """The memory in a folder, or that of the model in a folder or on the Hub. A loaded one is given back."""
    from ..memory.memory import NeighbourMemory
    from ..photos.extractor import RegionExtractor

    if isinstance(name, NeighbourMemory):
        return name
    folder, backbone = _find_memory(name)
    memory = NeighbourMemory.load(folder)
    if backbone:
        memory.extractor = RegionExtractor(memory.extractor.spec, str(backbone))
    return memory


def memory_contents(name: str | os.PathLike[str]) -> Contents:
    """As `open_memory`, for one who only describes it."""
    return Contents.read(_find_memory(name)[0])


def _find_memory(name: str | os.PathLike[str]) -> tuple[Path, Path | None]:
    """Its folder, and that of a backbone which its model has embedded."""
    name = _with_starter(name)
    if Path(name, MANIFEST).is_file() or any(Path(name).glob("segment-*.npy")):
        return Path(name), None
    if Path(name).exists() and not Path(name, "config.json").is_file():
        raise StorageError(f"{name} is neither a memory nor a model: it has no {MANIFEST} or config.json.")
    if not Path(name).exists() and (Path(name).is_absolute() or len(Path(name).parts) != 2):
        raise StorageError(f"There is no memory at {name}: no such folder.")
    source = ModelSource.resolve(name, {})
    if (folder := read_json(source.file("config.json")).get("memory_folder")) != MEMORY_FOLDER:
        raise StorageError(f"The model {source} has no memory of its own.")
    backbone = Path(source.name, BACKBONE_FOLDER)
    return source.below(folder).memory_folder(), backbone if source.is_local and backbone.is_dir() else None


def push_options(kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `save_pretrained` that are meant for `push_to_hub`."""
    return {
        key: kwargs[key] for key in ("commit_message", "private", "token", "revision", "create_pr") if key in kwargs
    }
