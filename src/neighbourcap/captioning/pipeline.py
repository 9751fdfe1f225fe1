"""The "image-to-text" pipeline."""

import itertools
import os
import threading
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import closing
from typing import Any

import torch
from transformers import Pipeline

from ..checking.word_check import NO_CHECK, check_fingerprint
from ..errors import SettingError
from ..models.captioner import Captioner
from ..models.ensemble import load_captioner
from ..models.families import not_offered, report_arguments, steering_arguments
from ..models.images import PreparedImage, extract_regions, prepare_image
from ..models.search.search import PLAIN_SEARCH
from ..models.stored_files import STARTER_FOLDER, open_memory
from ..photos.acceleration.devices import choose_device, mapped_device
from ..photos.extractor import RegionExtractor
from ..photos.read_ahead import read_ahead, room_to_decode
from ..storage import digest_bytes, digest_json
from .evidence import describe_captions, describe_names, describe_neighbours, describe_truth
from .inputs import as_stream, image_of, is_encoded

_DEFAULT_BATCH_SIZE = 16
Captions = list[dict[str, Any]]


class CaptionPipeline(Pipeline):
    """Gives each image a list of `{"generated_text": ...}`.

    It takes one image (a path, bytes, a PIL image, a float array of regions) or a list of them, and streams a data
    set or an iterator. Other keywords go to `generate`; `text` is how the caption must begin. `return_neighbours`,
    `return_familiarity`, `return_confidence`, `return_chances`, `return_words`, `return_names` and `return_attributes`
    add the evidence. Several threads may call it.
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
        kwargs["device"] = choose_device(kwargs.get("device"), model)
        super().__init__(model, task=task, **kwargs)

    def reload_memory(self) -> bool:
        """Take up the edits to the memory's folder, and say whether there were any. Running calls are unharmed."""
        with self._turn:
            return self.model.reload_memory()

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
            return list(self._stream(self._prepared_ahead(inputs, size), size, options))
        if (stream := as_stream(inputs)) is not None:
            # An iterator's next photo may not exist yet, so only a data set is read ahead.
            prepared = self._prepared_ahead(stream, size) if isinstance(inputs, Sized) else map(self.preprocess, stream)
            return self._stream(prepared, size, options)
        return next(self._stream(map(self.preprocess, [inputs]), 1, options))

    def _prepared_ahead(self, inputs: Iterable[Any], batch_size: int) -> Iterator[PreparedImage]:
        def read(image: Any) -> PreparedImage:
            if isinstance(image, PreparedImage):
                return image
            with room_to_decode(image):
                return self.preprocess(image)

        # Anything else is prepared as it is taken: it may be large, or not safe to share between threads.
        items = (each if is_encoded(each) else self.preprocess(each) for each in inputs)
        with closing(read_ahead(items, read, 2 * batch_size)) as readings:
            yield from (reading.result() for _, reading in readings)

    def _stream(
        self, prepared: Iterator[PreparedImage], batch_size: int, options: dict[str, Any]
    ) -> Iterator[Captions]:
        per_image = {key: iter(options[key]) for key in steering_arguments() if _is_nested(options.get(key))}
        while batch := list(itertools.islice(prepared, batch_size)):
            with self._turn, torch.no_grad():
                own: dict[str, Any] = {
                    key: list(itertools.islice(lists, len(batch))) for key, lists in per_image.items()
                }
                outputs = self._forward(batch, **options | own)
            yield from self.postprocess(outputs)

    def preprocess(self, image: Any) -> PreparedImage:
        return prepare_image(image_of(image), self.model.extractors)

    prepare = preprocess

    def extract(self, images: Sequence[PreparedImage], extractors: Sequence[RegionExtractor]) -> list[PreparedImage]:
        """The same images with regions in place of pixels."""
        with self._turn:
            batches = extract_regions(images, extractors, self.model.device)
        by_features = {each.spec.fingerprint: batch for each, batch in zip(extractors, batches, strict=True)}
        return [
            PreparedImage(regions={name: regions[at][mask[at]] for name, (regions, mask) in by_features.items()})
            for at in range(len(images))
        ]

    def _forward(
        self,
        images: Sequence[PreparedImage],
        text: str | None = None,
        return_neighbours: bool = False,
        return_confidence: bool = False,
        return_words: bool = False,
        return_names: bool = False,
        return_familiarity: bool = False,
        return_chances: bool = False,
        **options: Any,
    ) -> list[Captions]:
        model: Captioner = self.model
        steering = {key: options.pop(key) for key in steering_arguments() if key in options}
        reports = [key.removeprefix("return_") for key in report_arguments() if options.pop(key, False)]
        for name in set(reports) - set(model.reports):
            raise not_offered(f"return_{name}")
        if text is not None and not isinstance(text, str):
            raise SettingError("`text` is one string, with which every caption of the call begins.")
        encoding, prompts = model.encode(images, **steering), model.caption_encoder.prompts([text or ""] * len(images))
        options["use_names"] = options.get("use_names", True) and self.has_names  # or it needn't search the memory
        search = model.search(encoding, **prompts, **options | {"return_dict_in_generate": False})
        ids = search.run(model.max_new_tokens)
        results: Captions = [{"generated_text": text} for text in search.texts(ids)]
        sights, count = search.request.sights(), len(ids) // len(images)
        wants_confidence = return_neighbours or return_confidence or return_words
        if return_neighbours or return_words or (return_confidence and not sights):
            keys = ["confidence"] + ["copied_words"] * return_neighbours + ["words"] * return_words
            attention = model.region_attention(encoding, ids) if return_words else None
            for result, facts in zip(results, describe_captions(search, ids, attention), strict=True):
                result |= {key: facts[key] for key in keys}
        for row, result in enumerate(results if wants_confidence or return_chances else ()):
            result |= describe_truth(sights[row // count], result["generated_text"]) if sights else {"chances": None}
        reported = {name: model.report(name, encoding) for name in reports}
        per_image = []
        for image in range(len(images)):
            shared = {name: values[image] for name, values in reported.items()}
            shared |= describe_neighbours(encoding.retrieved(), image) if return_neighbours else {}
            if return_familiarity and not return_neighbours:  # which costs no second pass through the decoder
                shared["familiarity"] = describe_neighbours(encoding.retrieved(), image)["familiarity"]
            shared |= {"names": describe_names(encoding.retrieved(), image)} if return_names else {}
            per_image.append([result | shared for result in results[image * count : (image + 1) * count]])
        return per_image

    def check(self, image: Any, text: str) -> dict[str, Any]:
        """The `chances` that each word of any text is true of the image, and the `confidence` that all are."""
        with self._turn, torch.no_grad():
            if (look := self.model.encode([self.preprocess(image)]).look) is None:
                raise SettingError(NO_CHECK)
            return describe_truth(look()[0], text)

    def postprocess(self, outputs: list[Captions]) -> list[Captions]:
        return outputs

    @property
    def takes_photos(self) -> bool:
        return self.model.extractors[0].spec.backbone is not None

    @property
    def has_names(self) -> bool:
        return self.model.memory is not None and bool(self.model.memory.names)

    def fingerprints(self) -> dict[str, str]:
        """Digests of everything that decides a caption."""
        weights = [digest_bytes(weight.float().cpu().numpy().tobytes()) for weight in self.model.state_dict().values()]
        stored = {name: self.model.setting(name) for name in PLAIN_SEARCH}
        stored["word_check"] = self._forward_params.get("word_check", stored["word_check"]) and check_fingerprint()
        for name in ("repeated_word_penalty", "word_check"):  # jobs that were stored without these settings go on
            if not stored[name]:
                del stored[name]
        asked = {name: value for name, value in self._forward_params.items() if not name.startswith("return_")}
        return {
            "model": digest_json([weights, [extractor.spec.fingerprint for extractor in self.model.extractors]]),
            "memory": digest_json([memory and memory.fingerprint for memory in self.model.memories]),
            "settings": digest_json(stored | {"num_beams": self.model.generation_config.num_beams} | asked),
        }

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: Any) -> None:
        self.model.save_pretrained(save_directory, **kwargs)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> Any:
        return self.model.push_to_hub(repo_id, **kwargs)


def _is_nested(words: Any) -> bool:
    return isinstance(words, list | tuple) and not all(isinstance(word, str) for word in words)


_LOADING_OPTIONS = (
    *("revision", "token", "cache_dir", "local_files_only", "force_download", "proxies", "subfolder"),
    *("dtype", "torch_dtype", "device_map"),
)


def pipeline(model: Any = None, *, model_kwargs: dict[str, Any] | None = None, **kwargs: Any) -> CaptionPipeline:
    """A pipeline for a folder, a Hub id, a loaded model, a list of those as an ensemble, or else the starter model.

    The options of loading, and `model_kwargs`, go to `from_pretrained`. It runs no stored code.
    """
    loading = (model_kwargs or {}) | {key: kwargs.pop(key) for key in _LOADING_OPTIONS if key in kwargs}
    for options in (kwargs, loading):
        options.pop("trust_remote_code", None)
    if (mapped := mapped_device(loading.pop("device_map", None))) is not None:
        if kwargs.get("device") is not None:
            raise SettingError("`device_map` says where the model runs. Give either that or `device`.")
        kwargs["device"] = mapped
    return CaptionPipeline(load_captioner(STARTER_FOLDER if model is None else model, **loading).eval(), **kwargs)
