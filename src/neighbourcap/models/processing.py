"""Photos and text in, a model's inputs out."""

import json
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from transformers import BatchFeature, PreTrainedTokenizerFast, ProcessorMixin

from ..errors import SettingError
from ..photos.preprocessing import build_image_processor, pad_pixels, photo_pixels
from ..storage import atomic_files, naming_damage, read_json, write_json
from ..text.caption_encoder import CaptionEncoder
from .stored_files import SHIM_MODULE, ModelSource, push_options
from .uploading import StaysPrivate

_CONFIG_FILE = "processor_config.json"


class CaptionProcessor(StaysPrivate, ProcessorMixin):
    """`image_processor` is None for a model that was trained on precomputed regions."""

    def __init__(self, image_processor: Any = None, tokenizer: Any = None) -> None:
        super().__init__(image_processor, tokenizer)

    def check_argument_for_proper_class(self, argument_name: str, argument: Any) -> Any:
        if argument is None and argument_name == "image_processor":
            return None
        return super().check_argument_for_proper_class(argument_name, argument)

    @cached_property
    def _encoder(self) -> CaptionEncoder:
        return CaptionEncoder(self.tokenizer)

    def __call__(
        self,
        images: Any = None,
        text: str | Sequence[str] | None = None,
        *,
        captions: str | Sequence[str] | None = None,
        return_tensors: str | None = "pt",
        padding: Any = True,
        truncation: Any = None,
        max_length: int | None = None,
    ) -> BatchFeature:
        """`text` is how the captions must begin, for `generate`; `captions` are whole, and come with `labels`.

        Batches are always padded, so `padding` changes nothing. `truncation` cuts `captions` to `max_length` ids.
        """
        if images is None and text is None and captions is None:
            raise SettingError("The processor needs images, text or captions.")
        if text is not None and captions is not None:
            raise SettingError("Give `text` to begin captions or `captions` to train on, not both.")
        data: dict[str, Any] = {}
        if images is not None:
            if self.image_processor is None:
                raise SettingError("This model was trained on precomputed regions, so it can't read a photo.")
            is_batch = isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4
            if is_batch and not len(images):
                raise SettingError("The list of images is empty.")
            data |= pad_pixels(
                [photo_pixels(self.image_processor, image) for image in (images if is_batch else [images])]
            )
        if text is not None:
            data |= self._encoder.prompts(
                [text] * len(data.get("pixel_values", [text])) if isinstance(text, str) else text
            )
        if captions is not None:
            limit = max_length - 2 if truncation and max_length else None  # without the start and the end
            data |= self._encoder.targets([captions] if isinstance(captions, str) else captions, limit)
        return BatchFeature(data, tensor_type=return_tensors)

    def to_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        settings: dict[str, Any] = {
            "processor_class": "CaptionProcessor",
            "auto_map": {"AutoProcessor": f"{SHIM_MODULE}.CaptionProcessor"},
        }
        if self.image_processor is not None:
            settings["image_processor"] = json.loads(self.image_processor.to_json_string())
        return settings

    def save_pretrained(self, save_directory: str | os.PathLike[str], push_to_hub: bool = False, **kwargs: Any) -> None:
        with atomic_files(Path(save_directory)) as staging:
            self.tokenizer.save_pretrained(staging)
            write_json(staging / _CONFIG_FILE, self.to_dict())
        if push_to_hub:
            self.push_to_hub(kwargs.get("repo_id", Path(save_directory).name), **push_options(kwargs))

    @classmethod
    def from_pretrained(
        cls, pretrained_model_name_or_path: str | os.PathLike[str], **kwargs: Any
    ) -> "CaptionProcessor":
        source = ModelSource.resolve(pretrained_model_name_or_path, kwargs)
        settings = read_json(source.file(_CONFIG_FILE)).get("image_processor")
        source.file("tokenizer.json")
        with naming_damage(f"The tokenizer of {source}"):
            tokenizer = PreTrainedTokenizerFast.from_pretrained(source.name, **source.options)
        return cls(build_image_processor(settings) if settings else None, tokenizer)

    @classmethod
    def register_for_auto_class(cls, *args: Any, **kwargs: Any) -> None:
        """Does nothing, or saving would copy the package's source into the folder."""
