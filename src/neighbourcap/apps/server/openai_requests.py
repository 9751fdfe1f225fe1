"""What a captioner reads of OpenAI's two kinds of request: the photos, and whether JSON is wanted."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from ...errors import SettingError
from .answering import Body
from .chats import Said


class _Url(BaseModel):
    url: str


class _Part(BaseModel):
    type: str | None = None
    text: str | None = None
    image_url: str | _Url | None = None

    @property
    def photo(self) -> str | None:
        if self.image_url is None and self.type in ("image_url", "input_image", "image", "file", "input_file"):
            raise SettingError("This server stores no files. Send the photo as a data: URL in `image_url`.")
        return self.image_url.url if isinstance(self.image_url, _Url) else self.image_url


class _Message(BaseModel):
    role: str | None = None
    content: str | list[_Part] | None = None

    @property
    def said(self) -> Said:
        parts = self.content if isinstance(self.content, list) else [_Part(text=self.content)]
        photos = [part.photo for part in parts if part.photo is not None]
        return Said(self.role, " ".join(part.text or "" for part in parts), photos)


class _Schema(BaseModel):
    shape: dict[str, Any] | None = Field(None, alias="schema")


class Format(_Schema):
    """A chat wraps the schema in `json_schema`, and a response doesn't."""

    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: _Schema | None = None

    @property
    def wanted(self) -> dict[str, Any] | None:
        return None if self.type == "text" else (self.json_schema or self).shape or {}


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(Body):
    messages: list[_Message]
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    response_format: Format | None = None
    n: Literal[1] | None = None

    @property
    def chat(self) -> list[Said]:
        return [message.said for message in self.messages]


class _Text(BaseModel):
    format: Format | None = None


class ResponseRequest(Body):
    input: str | list[_Message]
    instructions: str | None = None
    stream: bool | None = None
    text: _Text | None = None

    @property
    def chat(self) -> list[Said]:
        said = [Said("user", self.input, ())] if isinstance(self.input, str) else [each.said for each in self.input]
        return [Said("system", self.instructions, ()), *said] if self.instructions else said
