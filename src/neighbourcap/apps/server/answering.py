"""What Ollama's and OpenAI's routes share: reading a request, and the text that answers its photos."""

import asyncio
import base64
import re
from collections.abc import Sequence
from typing import Any, Self

from fastapi import Request
from pydantic import BaseModel, ValidationError

from ...errors import ImageError, SettingError
from .batching import Batcher
from .chats import Said, asked_photos, asked_prompt, is_greeting
from .json_answers import json_answer

MODEL_NAME = "neighbourcap"
MOST_PHOTOS = 16
_DATA_URL = re.compile(r"data:[^,]*;base64,", re.IGNORECASE)
_ADDRESS = re.compile(r"(?!data:)[a-z][a-z0-9+.-]{0,30}:", re.IGNORECASE)
_TO_STANDARD = str.maketrans("-_", "+/", " \t\r\n=")


class Body(BaseModel):
    """Fields that it doesn't name, such as the temperature, are ignored."""

    model: str | None = None

    @classmethod
    async def of(cls, request: Request) -> Self:
        """Whatever the Content-Type, as Ollama does: its own examples for curl give none."""
        try:
            return cls.model_validate_json((await request.body()).removeprefix(b"\xef\xbb\xbf"))
        except ValidationError as error:
            deepest = max(error.errors(), key=lambda each: len(each["loc"]))
            place = ".".join(str(step) for step in deepest["loc"] if "[" not in str(step) and step != "str")
            raise SettingError(f"Couldn't read {place[:100] or 'the request'}: {deepest['msg']}.") from None

    @property
    def model_name(self) -> str:
        return self.model or MODEL_NAME


async def answer(batcher: Batcher, chat: Sequence[Said], schema: dict[str, Any] | None) -> str:
    """A line for each photo, or with a schema one JSON value."""
    if not (photos := asked_photos(chat)):
        if schema is None and is_greeting(chat):
            return "Hello. Send me a photo, and I will caption it."
        raise SettingError("The request has no photo. This server only captions photos.")
    if len(photos) > (most := MOST_PHOTOS if schema is None else 1):
        kind = "A request" if schema is None else "A request for JSON"
        raise SettingError(f"{kind} takes {most} photo{'s' * (most > 1)} at most, and this one has {len(photos)}.")
    if schema is not None:
        reports = ("confidence", "names") + ("attributes",) * ("attributes" in batcher.pipe.reports)
        return json_answer(await batcher.caption(_decoded(photos[0]), reports), schema)
    prompt = asked_prompt(chat) if batcher.pipe.writer.follows_prompts else ""
    results = await asyncio.gather(*(batcher.caption(photo, (), prompt) for photo in list(map(_decoded, photos))))
    return "\n".join(" ".join(result["generated_text"].splitlines()) for result in results)


def _decoded(photo: str) -> bytes:
    """Only ever bytes, so that nothing in a request can name a file or an address."""
    if _ADDRESS.match(photo := photo.strip()):
        raise ImageError("This server fetches no URL. Send the photo itself, in base64 or as a data: URL.")
    digits = photo[start.end() if (start := _DATA_URL.match(photo)) else 0 :].translate(_TO_STANDARD)
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise ImageError("The photo isn't in base64. Send the file's content, and not its name.") from None
