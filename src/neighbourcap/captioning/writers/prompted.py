"""What local vision-language models and those behind a server share."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from PIL import Image

from ...errors import SettingError, unknown_choice
from ...photos.images import read_image
from ..reader import Reading
from ..settings import Settings
from .answers import NoCaptionError, caption_of
from .base import Draft, Writer
from .prompts import PRESETS, prompt_for

_FOR_THE_READER = ("banned_attributes",)


class PromptedWriter(Writer):
    """Its drafts are cached as the model gave them, and made into captions afterwards."""

    is_slow = follows_prompts = True
    side = 1024  # the most pixels that either side of a photo keeps
    own_options: Collection[str] = ()  # of `Settings.generation`

    def check(self, settings: Settings) -> None:
        super().check(settings)
        is_near = " " not in settings.prompt and get_close_matches(settings.prompt.lower(), PRESETS, cutoff=0.75)
        if is_near and settings.prompt not in PRESETS:  # or a slip would be sent as the user's own words
            raise unknown_choice("prompt", settings.prompt, PRESETS)
        given = [name for name, value in settings.generation.items() if value] + ["text"] * bool(settings.text)
        if foreign := [name for name in given if name not in (*self.own_options, *_FOR_THE_READER)]:
            raise SettingError(f"{self.name} doesn't take `{foreign[0]}`. It takes {', '.join(self.own_options)}.")

    def ask(self, readings: Sequence[Reading], settings: Settings) -> Iterator[list[Draft]]:
        """The model's answers, as it gives them."""
        raise NotImplementedError

    def write(self, readings: Sequence[Reading], settings: Settings) -> Iterator[list[Draft]]:
        """A small model may only repeat the keywords that it was told. It is then asked again without them."""
        is_told = prompt_for(settings).tells_keywords
        for reading, own in zip(readings, self.ask(readings, settings), strict=True):
            if is_told and _repeats(own[0].text, reading):
                yield from self.ask([replace(reading, keywords=None)], settings)
            else:
                yield own

    def prepare(self, photo: Any) -> Any:
        if getattr(photo, "ndim", 0) == 2 and "float" in str(photo.dtype):
            raise SettingError(f"{self.name} needs the photo itself, and not its regions.")
        return photo if isinstance(photo, str | os.PathLike) else self._shrunk(photo)

    def photo_of(self, reading: Reading) -> Image.Image:
        """Upright, shrunk, and with nothing but its pixels. Raises `ImageError`."""
        if reading.image.photo is None:
            raise SettingError(f"{self.name} needs the photo itself, and not its regions.")
        return self._shrunk(reading.image.photo)

    def _shrunk(self, photo: Any) -> Image.Image:
        image = read_image(photo, self.side * 9 // 16)
        scale = min(1.0, self.side / max(image.size))
        width, height = (max(1, round(side * scale)) for side in image.size)
        small = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
        small.info = {}
        return small

    def options_of(self, settings: Settings) -> dict[str, Any]:
        options = {name: value for name, value in settings.generation.items() if name in self.own_options}
        return options | {"max_new_tokens": prompt_for(settings).tokens}

    def request(self, reading: Reading, settings: Settings) -> Any:
        """Without the keywords that it is told, which a new name may change."""
        prompt = prompt_for(settings)
        return [prompt.text, prompt.tells_keywords, sorted(self.options_of(settings).items())]

    def finished(self, draft: Draft, settings: Settings) -> Draft:
        try:
            return replace(draft, text=caption_of(draft.text, draft.is_cut, prompt_for(settings), settings.is_english))
        except NoCaptionError as error:
            return Draft("", failure=f"{self.name} {error}.")


def _repeats(answer: str, reading: Reading) -> bool:
    parts = re.split(r", and |, | and ", answer.lower().strip(" .\n").rpartition(": ")[2])
    return len(parts) > 1 and all(part in (reading.keywords or ()) for part in parts)
