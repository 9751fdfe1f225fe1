"""The "image-to-text" pipeline."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from transformers import Pipeline

from ..checking.word_check import NO_CHECK, check_fingerprint
from ..data.text import keywords
from ..errors import SettingError
from ..models.ensemble import load_captioner
from ..models.families import STEERING
from ..models.images import PreparedImage
from ..models.stored_files import STARTER_FOLDER, ModelSource
from ..photos.acceleration.devices import mapped_device
from ..photos.metadata.labels import people_in
from ..photos.metadata.people import NOBODY
from ..photos.read_ahead import read_ahead, room_to_decode
from ..storage import digest_json
from .evidence import describe_truth
from .flow import Result, caption
from .inputs import as_stream, image_of, is_encoded
from .reader import Reader
from .settings import REPORTS, Settings
from .writers import local, remote  # noqa: F401  (they register themselves)
from .writers.base import WRITERS, Writer
from .writers.careful import CarefulWriter
from .writers.own import OwnWriter

_DEFAULT_BATCH_SIZE = 16


class CaptionPipeline(Pipeline):
    """A `reader` and a `writer`, in transformers' manner. It gives each image a list of `{"generated_text": ...}`.

    It takes one image (a path, bytes, a PIL image, a float array of regions) or a list of them, and streams a data
    set or an iterator. Other keywords go to `generate`; `text` is how the caption must begin. `return_neighbours`,
    `return_familiarity`, `return_confidence`, `return_chances`, `return_places`, `return_words`, `return_names`,
    `return_changes`, `return_keywords` and `return_attributes` add the evidence. Several threads may call it.
    """

    _load_processor = _load_image_processor = _load_feature_extractor = _load_tokenizer = False
    _pipeline_calls_generate = False  # the options are kept here, so that a call can override each

    def __init__(
        self,
        model: Any,
        task: str = "image-to-text",
        memory: Any = None,
        backbone_precision: str | None = None,
        add_keywords: Any = None,
        careful_model: Any = None,
        lazy: bool = False,
        **kwargs: Any,
    ) -> None:
        is_own, device = not isinstance(model, Writer), kwargs.pop("device", None)
        if careful_model and not is_own:
            raise SettingError("--careful_model goes with the starter or a model that you trained, as --model.")
        large = careful_model and _careful_writer(careful_model, kwargs, device)
        if unused := [name for name in ("model_name", "tiles", "timeout") if kwargs.pop(name, None) is not None]:
            kind = "a vision-language model on this machine" if unused[0] == "tiles" else "a server's address"
            raise SettingError(f"--{unused[0]} needs {kind} as --model or --careful_model.")
        kwargs.pop("trust_remote_code", None)
        self.reader = Reader.load(
            model if is_own else None, memory=memory, backbone_precision=backbone_precision, device=device
        )
        if add_keywords:
            keywords.add_keywords(self.reader, add_keywords)
        if is_own:
            if kwargs.get("processor") is None:
                kwargs["processor"] = model.get_processor()
            super().__init__(model, task=task, device=self.reader.device, **kwargs)
        else:  # transformers' own set-up is for models that it can place
            self.task, self.model, self.device = task, model.model, self.reader.device
            self._batch_size = kwargs.pop("batch_size", None)
            self._forward_params = self._sanitize_parameters(**kwargs)[1]
        self.writer: Writer = OwnWriter(self.model) if is_own else model
        self.writer = CarefulWriter(self.writer, large) if large else self.writer
        self.writer.check(self.settings())
        if not lazy:
            self.writer.start()
            self.writer.check(self.settings())  # some things are only known of a loaded model
            self.model = self.writer.model

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.writer.name!r}, device={str(self.device)!r})"

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that it was made with, and that decide its captions."""
        return {name: value for name, value in self._forward_params.items() if not name.startswith("return_")}

    @property
    def reports(self) -> tuple[str, ...]:
        """Which of `return_keywords` and `return_attributes` it offers."""
        return tuple(dict.fromkeys(self.writer.reports + REPORTS * self.reader.has_keywords))

    def settings(self, **kwargs: Any) -> Settings:
        return Settings.of(self._forward_params | self._sanitize_parameters(**kwargs)[1])

    def reload_memory(self) -> bool:
        """Take up the edits to the memory's folder, and say whether there were any."""
        return self.reader.reload_memory()

    def _sanitize_parameters(
        self, generate_kwargs: dict[str, Any] | None = None, **kwargs: Any
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return {}, {**(generate_kwargs or {}), **kwargs}, {}

    def __call__(
        self, inputs: Any, batch_size: int | None = None, num_workers: int | None = None, **kwargs: Any
    ) -> Any:
        options = self.settings(**kwargs)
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

    def _stream(self, prepared: Iterator[PreparedImage], batch_size: int, settings: Settings) -> Iterator[list[Result]]:
        given = settings.generation
        per_image = {key: iter(given[key]) for key in STEERING if _is_nested(given.get(key))}
        while batch := list(itertools.islice(prepared, batch_size)):
            own = {key: list(itertools.islice(lists, len(batch))) for key, lists in per_image.items()}
            yield from self._forward(batch, replace(settings, generation={**given, **own}))

    def preprocess(self, image: Any) -> PreparedImage:
        if isinstance(photo := image_of(image), PreparedImage):
            return photo
        # Only a file's owner gets to hear who is tagged. The server passes bytes, so its answers name nobody.
        people = people_in([Path(photo)]) if isinstance(photo, str | os.PathLike) else NOBODY
        return replace(self.reader.prepare(photo), photo=self.writer.prepare(photo), people=people)

    def _forward(self, images: Sequence[PreparedImage], settings: Settings) -> list[list[Result]]:
        return caption(images, self.reader, self.writer, settings)

    def postprocess(self, outputs: list[list[Result]]) -> list[list[Result]]:
        return outputs

    def check(self, image: Any, text: str) -> dict[str, Any]:
        """The `chances` that each word of any text is true of the image, and the `confidence` that all are."""
        (reading,) = self.reader.read([self.preprocess(image)], Settings(word_check=True))
        if reading.sight is None:
            raise SettingError(NO_CHECK)
        return describe_truth(reading.sight, text)

    def fingerprints(self) -> dict[str, str]:
        """Digests of everything that decides a caption."""
        reader, stored = self.reader, self.writer.stored_settings()
        if reader.is_on("word_check", self.settings()):
            stored["word_check"] = check_fingerprint()
        return {
            "model": digest_json([self.writer.fingerprint(), [each.spec.fingerprint for each in reader.extractors]]),
            "memory": digest_json([part.memory and part.memory.fingerprint for part in reader.parts]),
            "settings": digest_json(stored | self.options),
        }

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: Any) -> None:
        self.model.save_pretrained(save_directory, **kwargs)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> Any:
        return self.model.push_to_hub(repo_id, **kwargs)


def _other_writer(model: str | os.PathLike[str], options: dict[str, Any]) -> Writer | None:
    """None for a model of our own. The writer takes its keywords out of `options`."""
    return next(filter(None, (WRITERS[kind].load(os.fspath(model), options) for kind in WRITERS)), None)


def _careful_writer(model: Any, options: dict[str, Any], device: Any) -> Writer:
    options["device"] = device
    if (writer := model if isinstance(model, Writer) else _other_writer(model, options)) is None:
        ModelSource.resolve(model, {}).file("config.json")  # which says what is wrong with a name
        raise SettingError(f"--careful_model takes a vision-language model or a server's address, and not {model}.")
    del options["device"]
    return writer


def _is_nested(words: Any) -> bool:
    return isinstance(words, list | tuple) and not all(isinstance(word, str) for word in words)


_LOADING_OPTIONS = (
    *("revision", "token", "cache_dir", "local_files_only", "force_download", "proxies", "subfolder"),
    *("dtype", "torch_dtype", "device_map"),
)


def pipeline(model: Any = None, *, model_kwargs: dict[str, Any] | None = None, **kwargs: Any) -> CaptionPipeline:
    """A pipeline for a folder, a Hub id, a loaded model, a list of those as an ensemble, or else the starter model.

    `model` and `careful_model` may be any vision-language model, or a server's address with its `model_name`. With
    `lazy`, that is only loaded or called when a photo needs it. The options of loading, and `model_kwargs`, go to
    `from_pretrained`. No stored code runs, except another's model's with `trust_remote_code`.
    """
    if isinstance(model, list | tuple) and len(model) == 1:
        (model,) = model
    if isinstance(model, str | os.PathLike):
        asked: dict[str, Any] = kwargs | ({"model_kwargs": model_kwargs} if model_kwargs else {})
        if writer := _other_writer(model, asked):
            return CaptionPipeline(writer, **asked)
    if isinstance(model, Writer):
        return CaptionPipeline(model, **kwargs)
    loading = (model_kwargs or {}) | {key: kwargs.pop(key) for key in _LOADING_OPTIONS if key in kwargs}
    loading.pop("trust_remote_code", None)
    if (mapped := mapped_device(loading.pop("device_map", None))) is not None:
        if kwargs.get("device") is not None:
            raise SettingError("`device_map` says where the model runs. Give either that or `device`.")
        kwargs["device"] = mapped
    return CaptionPipeline(load_captioner(STARTER_FOLDER if model is None else model, **loading).eval(), **kwargs)


def as_pipeline(model: Any = None, **kwargs: Any) -> CaptionPipeline:
    return model if isinstance(model, CaptionPipeline) else pipeline(model, **kwargs)
