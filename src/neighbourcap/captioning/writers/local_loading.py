"""Loading someone else's model, or saying why it can't be. Its weights are only read when a photo needs them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from ...errors import MissingExtraError, NeighbourcapError, SettingError, StorageError
from ...models.stored_files import ModelSource
from ...photos.acceleration.devices import choose_device
from ...photos.acceleration.switch import gains_from_bf16
from ...storage import digest_bytes, digest_json, read_json

_OF_THE_SOURCE = ("revision", "token", "cache_dir", "local_files_only", "force_download", "proxies", "subfolder")
LOADING_OPTIONS = (*_OF_THE_SOURCE, "dtype", "torch_dtype", "device_map", "trust_remote_code")
_SAMPLES, _SAMPLE_BYTES = 256, 4096
_CONTAINERS_LIMIT = Path("/sys/fs/cgroup/memory.max")


class LocalModel:
    def __init__(self, source: ModelSource, options: dict[str, Any], device: Any) -> None:
        self.source, self.device = source, choose_device(device)
        if self.device == torch.device("cuda") and "LOCAL_RANK" in os.environ:  # or all would load into the first GPU
            self.device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        self._options = {name: value for name, value in options.items() if name not in _OF_THE_SOURCE}
        self._access = source.options | {"trust_remote_code": bool(self._options.pop("trust_remote_code", False))}

    @cached_property
    def fingerprint(self) -> str:
        """A commit, or samples of a folder's files, since reading all the weights would take as long as loading."""
        config = self.source.file("config.json")
        if not self.source.is_local:
            return f"{self.source}@{config.parts[config.parts.index('snapshots') + 1]}"
        files = sorted(file for file in config.parent.iterdir() if file.is_file() and not file.name.startswith("."))
        return digest_json([(file.name, file.stat().st_size, _sampled(file)) for file in files])

    def load(self) -> tuple[Any, Any]:
        """The model and its processor."""
        from transformers import AutoConfig, AutoModelForImageTextToText

        self._check_kind()
        with self.naming_the_cause("load"):
            config, options = AutoConfig.from_pretrained(self.source.name, **self._access), dict(self._options)
            usual = torch.float32 if self.device.type == "cpu" else config.dtype or torch.float32
            dtype = options.pop("dtype", None) or options.pop("torch_dtype", None)
            dtype = dtype or (torch.bfloat16 if gains_from_bf16(self.device.type) else usual)
            if not (options.keys() & {"device_map", "quantization_config"} or hasattr(config, "quantization_config")):
                self._check_room(config, usual if dtype == "auto" else getattr(torch, str(dtype).rpartition(".")[2]))
            processor = self._processor(config)
            options = {"device_map": self.device} | options | self._access
            model = AutoModelForImageTextToText.from_pretrained(self.source.name, dtype=dtype, **options)
        processor.tokenizer.padding_side = "left"
        processor.tokenizer.pad_token = processor.tokenizer.pad_token or processor.tokenizer.eos_token
        return model.eval(), processor

    def _check_kind(self) -> None:
        from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

        config = read_json(self.source.file("config.json"))
        if config["model_type"] in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
            return
        if "AutoModelForImageTextToText" not in (config.get("auto_map") or ()):
            raise SettingError(
                f"{self.source} can't caption photos here: transformers' AutoModelForImageTextToText "
                f"doesn't load a model of the type {config['model_type']!r}."
            )
        if not self._access["trust_remote_code"]:
            raise SettingError(f"{self.source} needs to run code of its own. If you trust it, add --trust_remote_code.")

    def _check_room(self, config: Any, dtype: torch.dtype) -> None:
        """Before the weights are downloaded."""
        from transformers import AutoModelForImageTextToText

        with torch.device("meta"):
            empty = AutoModelForImageTextToText.from_config(config, trust_remote_code=self._access["trust_remote_code"])
        if (needed := empty.num_parameters() * dtype.itemsize) > (free := _free_bytes(self.device)):
            raise SettingError(
                f"{self.source} needs {needed / 1e9:.1f} GB of memory, and the {self.device.type.upper()} has "
                f"{free / 1e9:.1f} GB free. Choose a smaller model, or give the address of a server that runs it."
            )

    def _processor(self, config: Any) -> Any:
        from transformers import PROCESSOR_MAPPING, AutoImageProcessor, AutoProcessor, AutoTokenizer, TrOCRProcessor

        name, kind = self.source.name, PROCESSOR_MAPPING.get(type(config), None)
        if kind and "video_processor" in getattr(kind, "get_attributes", tuple)():
            return for_photos_only(kind).from_pretrained(name, video_processor=None, **self._access)
        if hasattr(processor := AutoProcessor.from_pretrained(name, **self._access), "tokenizer"):
            return processor
        # An older captioner has only the two parts. This class does no more than hold them.
        return TrOCRProcessor(
            *(auto.from_pretrained(name, **self._access) for auto in (AutoImageProcessor, AutoTokenizer))
        )

    @contextmanager
    def naming_the_cause(self, verb: str) -> Iterator[None]:
        try:
            yield
        except NeighbourcapError:
            raise
        except ImportError as error:
            raise MissingExtraError(f"{self.source} needs a package: {' '.join(str(error).split())}") from error
        except Exception as error:  # each library has its own, and some raise a bare Exception
            cause = " ".join(str(error).split())[:400].replace("`trust_remote_code=True`", "--trust_remote_code")
            raise StorageError(f"Couldn't {verb} {self.source}: {cause}") from error


def for_photos_only(kind: Any) -> Any:
    """A processor's part for videos needs torchvision, and is never used here."""
    parts = [name for name in kind.get_attributes() if name != "video_processor"]
    unused = SimpleNamespace(num_frames=None, fps=None)  # which some read in any case
    return type(kind.__name__, (kind,), {"get_attributes": classmethod(lambda _: parts), "video_processor": unused})


def _free_bytes(device: torch.device) -> int:
    import psutil

    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    limits = [psutil.virtual_memory().available]
    with suppress(OSError, ValueError):
        limits.append(int(_CONTAINERS_LIMIT.read_text()))
    return min(limits)


def _sampled(file: Path) -> str:
    size, parts = file.stat().st_size, []
    with file.open("rb") as stream:
        for start in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            stream.seek(start)
            parts.append(stream.read(_SAMPLE_BYTES))
    return digest_bytes(b"".join(parts))
