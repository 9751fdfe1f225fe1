"""The writer for any model that `AutoModelForImageTextToText` loads."""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from PIL import Image

from ...errors import ImageError, SettingError, StorageError
from ...models.stored_files import ModelSource
from ...storage import read_json
from ..reader import Reading
from ..settings import Settings
from .answers import has_enough
from .base import Draft, register_writer
from .local_loading import LOADING_OPTIONS, LocalModel
from .prompted import PromptedWriter
from .prompts import PRESETS, prompt_for, words_for

_Question = tuple[Image.Image, str]
_TILING = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan")  # what processors call it


@register_writer("local")
class LocalWriter(PromptedWriter):
    """Unless `tiles` says otherwise, a CPU reads a photo in one piece, which can be ten times faster."""

    own_options = (
        *("max_new_tokens", "num_beams", "length_penalty", "repetition_penalty", "no_repeat_ngram_size"),
        *("do_sample", "temperature", "top_k", "top_p"),
    )

    def __init__(self, name: str, stored: LocalModel, tiles: bool | None) -> None:
        self.sources, self._stored, self._turn = [name], stored, threading.RLock()
        self.name = Path(stored.source.name).name if stored.source.is_local else name
        self.remembered = {} if tiles is None else {"tiles": tiles}
        self._tiles = False if tiles is None and stored.device.type == "cpu" else tiles
        self.side, self._batch_size = 1024 if self._tiles is False else 2048, 64

    @classmethod
    def load(cls, model: str, options: dict[str, Any]) -> Self | None:
        try:
            source = ModelSource.resolve(model, options)
            config = read_json(source.file("config.json"))
        except StorageError:
            return None  # loading it as one of our own says why
        if "format_version" in config or str(config.get("model_type", "neighbourcap")).startswith("neighbourcap"):
            return None
        loading = options.pop("model_kwargs", {}) | {key: options.pop(key) for key in LOADING_OPTIONS if key in options}
        return cls(model, LocalModel(source, loading, options.get("device")), options.pop("tiles", None))

    def start(self) -> None:
        with self._turn:
            if self.model is None:
                self.model, self._processor = self._stored.load()
            self.is_started = True

    def check(self, settings: Settings) -> None:
        super().check(settings)
        is_asked = settings.language or settings.prompt in PRESETS.keys() - {"short"}
        if is_asked and self.model is not None and not self._template:
            raise SettingError(f"{self.name} has no chat template, so it can't follow --language or that --prompt.")

    def fingerprint(self) -> Any:
        return [self._stored.fingerprint, self._tiles]

    @property
    def _template(self) -> Any:
        return getattr(self._processor, "chat_template", None)

    def ask(self, readings: Sequence[Reading], settings: Settings) -> Iterator[list[Draft]]:
        self.start()
        self.check(settings)
        done = 0
        while done < len(readings):
            batch = readings[done : done + self._batch_size]
            try:
                drafts = self._drafts(batch, settings)
            except StorageError as error:
                if len(batch) == 1 or not isinstance(error.__cause__, torch.OutOfMemoryError):
                    raise
                self._batch_size = len(batch) // 2
                continue
            done += len(batch)
            yield from ([draft] for draft in drafts)

    def _drafts(self, readings: Sequence[Reading], settings: Settings) -> list[Draft]:
        photos, drafts = dict[int, _Question](), dict[int, Draft]()
        for at, reading in enumerate(readings):
            try:
                photos[at] = self.photo_of(reading), words_for(reading, prompt_for(settings))
            except ImageError as error:
                drafts[at] = Draft("", failure=str(error))
        with self._turn, torch.inference_mode(), self._stored.naming_the_cause("caption with"):
            drafts |= zip(photos, self._answers(list(photos.values()), settings) if photos else (), strict=True)
        return [drafts[at] for at in range(len(readings))]

    def _answers(self, photos: list[_Question], settings: Settings) -> list[Draft]:
        prompt, tokenizer, options = prompt_for(settings), self._processor.tokenizer, self.options_of(settings)
        inputs = self._inputs(photos, settings).to(self.model.device, dtype=self.model.dtype)
        asked = inputs.get("input_ids", torch.empty(len(photos), 0, dtype=torch.long, device=self.model.device))

        def answered(ids: torch.Tensor) -> torch.Tensor:
            """A model with an encoder doesn't repeat its prompt."""
            return ids[:, asked.shape[1] :] if torch.equal(ids[0, : asked.shape[1]], asked[0]) else ids

        def is_done(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            texts = tokenizer.batch_decode(answered(ids), skip_special_tokens=True)
            return torch.tensor([has_enough(text, prompt) for text in texts], device=ids.device)

        ids = answered(self.model.generate(**inputs, **{"do_sample": False} | options, stopping_criteria=[is_done]))
        is_full, special = ids.shape[1] >= options["max_new_tokens"], set(tokenizer.all_special_ids)
        return [
            Draft(tokenizer.decode(row, skip_special_tokens=True), is_cut=is_full and row[-1] not in special)
            for row in ids.tolist()
        ]

    def _inputs(self, photos: list[_Question], settings: Settings) -> Any:
        processor = self._processor
        switches = [name for name in _TILING if self._tiles is not None and hasattr(processor.image_processor, name)]
        options = dict.fromkeys(switches, self._tiles)
        if not self._template:  # it captions unasked, or goes on from the user's own words
            words = {} if settings.prompt in ("", "short") else {"text": [settings.prompt] * len(photos)}
            return processor(images=[photo for photo, _ in photos], **words, **options, return_tensors="pt")
        chats = [
            [{"role": "user", "content": [{"type": "image", "image": photo}, {"type": "text", "text": text}]}]
            for photo, text in photos
        ]
        return processor.apply_chat_template(
            chats,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs=options | {"padding": True},
            **({"enable_thinking": False} if "enable_thinking" in str(self._template) else {}),
        )
