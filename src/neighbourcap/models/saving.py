"""Saving, loading and uploading, for single models and ensembles alike."""

import os
from pathlib import Path
from typing import Any, Self

from transformers import GenerationConfig, PreTrainedModel

from ..checksums import add_checksums
from ..errors import SettingError
from ..photos.extractor import quiet_transformers
from ..storage import atomic_files, check_format, naming_damage, read_json, write_text
from .processing import CaptionProcessor
from .sharing import Sharing
from .stored_files import SHIM_MODULE, TOKENIZER_FILE, ModelSource, push_options, tokenizer_checksum
from .uploading import Uploads

# transformers checks a shim's imports and suggests `pip install <name>`, which would fetch a stranger's package.
# It leaves imports inside `try` alone.
_SHIM = '''"""Lets transformers find the classes of the installed neighbourcap package."""

try:
    from neighbourcap import {names}  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("This model needs the neighbourcap package. Install it from its repository.") from error
'''


class StoredModel(Uploads, PreTrainedModel):
    """A subclass adds its own files in `_save_parts` and reads them in `_load`."""

    tokenizer: Any = None

    def _init_weights(self, module: Any) -> None:
        """Modules initialise themselves, and a file with missing weights is refused."""

    @classmethod
    def register_for_auto_class(cls, *args: Any, **kwargs: Any) -> None:
        """Does nothing, or saving would copy the package's source into the folder."""

    def _save_parts(self, folder: Path, staging: Path, **options: Any) -> None:
        """Write subfolders to `folder`, and files that must appear together to `staging`."""
        raise NotImplementedError

    @classmethod
    def _load(cls, source: ModelSource, **kwargs: Any) -> tuple[Self, dict[str, Any]]:
        raise NotImplementedError

    def get_processor(self) -> CaptionProcessor:
        raise NotImplementedError

    def save_pretrained(
        self,
        save_directory: str | os.PathLike[str],
        is_main_process: bool = True,
        push_to_hub: bool = False,
        **kwargs: Any,
    ) -> None:
        """Save the weights, the processor and the memory. `embed_backbone=True` makes the folder work offline.

        The memory's photos are named after their digests, unless `with_file_names=True`.
        """
        if not is_main_process:
            return
        folder = Path(save_directory)
        if folder.is_file():
            raise SettingError(f"{folder} is a file; a model is saved to a folder.")
        model, config = type(self).__name__, type(self.config).__name__
        self.config.architectures = [model]
        self.config.auto_map = {
            "AutoConfig": f"{SHIM_MODULE}.{config}",
            "AutoModelForImageTextToText": f"{SHIM_MODULE}.{model}",
            "AutoProcessor": f"{SHIM_MODULE}.CaptionProcessor",
        }
        task = {"impl": f"{SHIM_MODULE}.CaptionPipeline", "pt": ["AutoModelForImageTextToText"], "type": "image"}
        self.config.custom_pipelines = {"image-to-text": task}
        upload = push_options(kwargs)
        repo_id = kwargs.pop("repo_id", folder.name)
        with atomic_files(folder) as staging, quiet_transformers():
            self._save_parts(folder, staging, **{key: value for key, value in kwargs.items() if key not in upload})
            notes = {}
            if self.tokenizer is not None:
                self.get_processor().save_pretrained(staging)
                notes["tokenizer"] = tokenizer_checksum(staging / TOKENIZER_FILE)
            add_checksums(staging, **notes)
            names = ", ".join(sorted([config, model, "CaptionPipeline", "CaptionProcessor"]))
            write_text(staging / f"{SHIM_MODULE}.py", _SHIM.format(names=names))
        if push_to_hub:
            self.push_to_hub(repo_id, **upload, **{key: kwargs[key] for key in vars(Sharing()) if key in kwargs})

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], **kwargs: Any) -> Any:
        source = ModelSource.resolve(pretrained_model_name_or_path, kwargs)
        stored = read_json(source.file("config.json"))
        check_format("model", stored.get("format_version"), source)
        if stored.get("model_type") != cls.config_class.model_type:
            raise SettingError(
                f"{source} holds a {stored.get('model_type')!r} model, which {cls.__name__} can't load. "
                "Use AutoModelForImageTextToText."
            )
        wants_report = kwargs.pop("output_loading_info", False)
        options = {key: value for key, value in kwargs.items() if key not in ("subfolder", "revision")}
        with naming_damage(f"The model {source}"), quiet_transformers():
            source.check(weights=source.below("member-0") if "num_members" in stored else source)
            model, report = cls._load(source, **options)
            model.generation_config = GenerationConfig.from_dict(read_json(source.file("generation_config.json")))
        return (model, report) if wants_report else model
