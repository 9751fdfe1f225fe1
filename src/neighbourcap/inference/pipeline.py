"""The "image-to-text" pipeline."""

import itertools
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import datasets
import torch
from transformers import Pipeline

from ..errors import DataError, SettingError
from ..memory.memory import NeighbourMemory
from ..models.captioner import PLAIN_SEARCH, STEERING_ARGUMENTS, PreparedImage
from ..models.ensemble import load_captioner
from ..models.stored_files import STARTER_FOLDER, open_memory
from ..storage import digest_bytes, digest_json
from ..vision.region_files import read_regions
from .evidence import describe_captions, describe_neighbours

_DEFAULT_BATCH_SIZE = 8
Captions = list[dict[str, Any]]


class CaptionPipeline(Pipeline):
    """Gives each image a list of `{"generated_text": ...}`.

    It takes one image (a path, bytes, a PIL image, a float array of regions) or a list of them, and streams a data
    set or an iterator. Other keywords go to `generate`; `text` is how the caption must begin. `return_neighbours`,
    `return_confidence`, `return_words` and `return_attributes` add the evidence. Several threads may call it.
    """

    _load_processor = _load_image_processor = _load_feature_extractor = _load_tokenizer = False
    _pipeline_calls_generate = False  # the options are kept here, so that a call can override each

    def __init__(
        self,
        model: Any,
        task: str = "image-to-text",
        memory: Any = None,
        backbone_precision: str | None = None,
        **kwargs: Any,
    ) -> None:
        self._turn = threading.RLock()  # a batch uses every core, so threads lose nothing by taking turns
        if backbone_precision is not None:
            model.set_backbone_precision(backbone_precision)
        if memory is not None:
            model.memory = open_memory(memory)
        if kwargs.get("processor") is None:
            kwargs["processor"] = model.get_processor()
        super().__init__(model, task=task, **kwargs)

    def reload_memory(self) -> bool:
        """Take up the edits to the memory's folder, and say whether there were any. Running calls are unharmed."""
        with self._turn:
            changed = False
            for member in self.model.members:
                if (memory := member.memory) is not None and memory.folder is not None:
                    stored = NeighbourMemory.load(memory.folder)
                    if stored.fingerprint != memory.fingerprint:
                        member.memory, changed = stored, True
            return changed

    def _sanitize_parameters(
        self, generate_kwargs: dict[str, Any] | None = None, **kwargs: Any
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return {}, {**(generate_kwargs or {}), **kwargs}, {}

    def __call__(
        self, inputs: Any, batch_size: int | None = None, num_workers: int | None = None, **kwargs: Any
    ) -> Any:
        options = {**self._forward_params, **self._sanitize_parameters(**kwargs)[1]}
        size = next(size for size in (batch_size, self._batch_size, _DEFAULT_BATCH_SIZE) if size is not None)
        if size < 1:
            raise SettingError(f"batch_size must be at least 1, not {size}.")
        if isinstance(inputs, list | tuple):
            return list(self._stream(inputs, size, options))
        if isinstance(inputs, datasets.DatasetDict):
            raise DataError(f"Choose one split of the data set: {', '.join(map(str, inputs))}.")
        streams = (Iterator, datasets.Dataset, datasets.IterableDataset, datasets.Column, torch.utils.data.Dataset)
        if isinstance(inputs, streams) and not hasattr(inputs, "read"):
            return self._stream(inputs, size, options)  # type: ignore[arg-type]
        return next(self._stream([inputs], 1, options))

    def _stream(self, inputs: Iterable[Any], batch_size: int, options: dict[str, Any]) -> Iterator[Captions]:
        prepared = map(self.preprocess, inputs)
        per_image = {key: iter(options[key]) for key in STEERING_ARGUMENTS if _is_nested(options.get(key))}
        while batch := list(itertools.islice(prepared, batch_size)):
            with self._turn, torch.no_grad():
                own: dict[str, Any] = {
                    key: list(itertools.islice(lists, len(batch))) for key, lists in per_image.items()
                }
                outputs = self._forward(batch, **options | own)
            yield from self.postprocess(outputs)

    def preprocess(self, image: Any) -> PreparedImage:
        if isinstance(image, dict) and not image.keys() <= {"bytes", "path"}:  # a data set's row
            if not image.keys() & {"image", "features"}:
                raise DataError(f"A row needs an 'image' column, and this one has: {', '.join(image)}.")
            image = read_regions(image["features"]) if "features" in image else image["image"]
        elif isinstance(image, str | os.PathLike) and os.fspath(image).lower().endswith((".npy", ".npz")):
            image = read_regions(os.fspath(image))
        return self.model.prepare_image(image.read() if hasattr(image, "read") else image)

    prepare = preprocess

    def _forward(
        self,
        images: Sequence[PreparedImage],
        text: str | None = None,
        return_attributes: bool = False,
        return_neighbours: bool = False,
        return_confidence: bool = False,
        return_words: bool = False,
        **options: Any,
    ) -> list[Captions]:
        steering = {key: options.pop(key) for key in STEERING_ARGUMENTS if key in options}
        tagger = self.model.tagger_index
        if return_attributes and tagger is None:
            raise SettingError("return_attributes needs an attribute-driven model, and this one predicts none.")
        if text is not None and not isinstance(text, str):
            raise SettingError("`text` is one string, with which every caption of the call begins.")
        encodings = self.model.encode_members(images, **steering)
        prompts = self.model.caption_encoder.prompts([text or ""] * len(images))
        ids = self.model.generate(encodings=encodings, **prompts, **options | {"return_dict_in_generate": False})
        results: Captions = [{"generated_text": text} for text in self.model.caption_encoder.texts(ids)]
        count = len(results) // len(images)
        per_image = [results[start : start + count] for start in range(0, len(results), count)]
        shared: Captions = [{} for _ in images]
        if return_attributes:
            shared = [
                {"attributes": tags} for tags in self.model.members[tagger].describe_attributes(encodings[tagger])
            ]
        if return_neighbours or return_confidence or return_words:
            recalled = self.model.recalled_for(encodings)
            mixes = self.model.decodes_with("neighbour_words", options.get("neighbour_words"))
            keys = ["confidence"] + ["copied_words"] * return_neighbours + ["words"] * return_words
            for result, facts in zip(
                results, describe_captions(self.model, encodings, ids, recalled, mixes), strict=True
            ):
                result |= {key: facts[key] for key in keys}
            for index in range(len(images) if return_neighbours else 0):
                shared[index] |= describe_neighbours(recalled[index] if recalled else None)
        return [[result | extras for result in own] for own, extras in zip(per_image, shared, strict=True)]

    def postprocess(self, outputs: list[Captions]) -> list[Captions]:
        return outputs

    @property
    def takes_photos(self) -> bool:
        return self.model.members[0].extractor.spec.backbone is not None

    def fingerprints(self) -> dict[str, str]:
        """Digests of everything that decides a caption."""
        members = self.model.members
        weights = [digest_bytes(weight.float().cpu().numpy().tobytes()) for weight in self.model.state_dict().values()]
        stored = {name: self.model.decodes_with(name, None) for name in PLAIN_SEARCH}
        asked = {name: value for name, value in self._forward_params.items() if not name.startswith("return_")}
        return {
            "model": digest_json([weights, [member.extractor.spec.fingerprint for member in members]]),
            "memory": digest_json([member.memory and member.memory.fingerprint for member in members]),
            "settings": digest_json(stored | {"num_beams": self.model.generation_config.num_beams} | asked),
        }

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: Any) -> None:
        self.model.save_pretrained(save_directory, **kwargs)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> Any:
        return self.model.push_to_hub(repo_id, **kwargs)


def _is_nested(words: Any) -> bool:
    return isinstance(words, list | tuple) and not all(isinstance(word, str) for word in words)


_LOADING_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "subfolder", "dtype")


def pipeline(model: Any = None, **kwargs: Any) -> CaptionPipeline:
    """A pipeline for a folder, a Hub id, a loaded model, a list of those as an ensemble, or else the starter model.

    It runs no stored code.
    """
    model = STARTER_FOLDER if model is None else model
    kwargs.pop("trust_remote_code", None)
    loading = {key: kwargs.pop(key) for key in _LOADING_OPTIONS if key in kwargs}
    return CaptionPipeline(load_captioner(model, **loading).eval(), **kwargs)
