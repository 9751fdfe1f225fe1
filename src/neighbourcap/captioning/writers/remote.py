"""The writer for a model behind an OpenAI-style server, such as Ollama, LM Studio, llama.cpp or vLLM."""

import base64
import io
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, Self
from urllib.parse import urlsplit

from ...errors import ImageError, ServerError, SettingError, import_extra
from ..reader import Reading
from ..settings import Settings
from .addresses import is_address, note_typed
from .base import Draft, register_writer
from .prompted import PromptedWriter
from .prompts import prompt_for, words_for

KEY_VARIABLE = "OPENAI_API_KEY"
_AT_ONCE, _RETRIES, _TIMEOUT = 4, 4, 180.0
_TOKENS_TO_THINK = 4096
_OF_ONE_PHOTO = (400, 413, 415, 422, 500)  # any other status would be the same for the next photo
_IS_BLIND = re.compile(r"(?i)(not|n't) support\w* (image|vision|multi)|image input|not a multimodal|mmproj")
_LOCAL = re.compile(r"localhost|127(\.\d+){3}|::1")


@register_writer("server")
class ServerWriter(PromptedWriter):
    own_options = ("max_new_tokens", "temperature", "top_p")

    def __init__(self, address: str, name: str | None, timeout: float | None) -> None:
        try:
            parts = urlsplit(address)
            self._host = parts.port != 0 and parts.hostname
        except ValueError as error:
            raise SettingError(f"The server's address can't be read: {error}.") from None
        if not self._host or "@" in parts.netloc or parts.query or parts.fragment:
            advice = f"Put a key into the variable {KEY_VARIABLE}."
            raise SettingError(f"A server's address is like http://127.0.0.1:11434/v1, and holds no more. {advice}")
        self.sources, self._timeout = [address], timeout or _TIMEOUT
        self._address = address.rstrip("/").removesuffix("/chat/completions") + "/v1" * (not parts.path.strip("/"))
        self._refused: set[str] = set()  # parameters that this server doesn't take
        self._model = name or self._only_model()
        self.name = re.sub(r"^(/|\w:\\).*[/\\]", "", self._model)  # some servers call a model by its path
        self.remembered = {"model_name": self._model}
        note_typed(address)

    @classmethod
    def load(cls, model: str, options: dict[str, Any]) -> Self | None:
        if not is_address(model):
            return None
        options.pop("trust_remote_code", None)
        return cls(model, options.pop("model_name", None), options.pop("timeout", None))

    @cached_property
    def _openai(self) -> Any:
        return import_extra("openai", package="openai", purpose="A model behind a server")

    @cached_property
    def _client(self) -> Any:
        """Neither a redirection nor a proxy takes a photo that is meant for this machine elsewhere."""
        http = self._openai.DefaultHttpxClient(follow_redirects=False, trust_env=not _LOCAL.fullmatch(str(self._host)))
        key = os.environ.get(KEY_VARIABLE) or "none"
        return self._openai.OpenAI(
            base_url=self._address, api_key=key, timeout=self._timeout, max_retries=_RETRIES, http_client=http
        )

    def _models(self) -> list[str]:
        """Some servers don't list theirs."""
        try:
            return [each.id for each in self._client.with_options(max_retries=1).models.list().data or ()]
        except self._openai.APIError as error:
            if getattr(error, "status_code", 401) in (401, 403):
                raise self._stopped(error) from None
        except (AttributeError, TypeError, ValueError):
            pass
        return []

    def _only_model(self) -> str:
        if len(names := self._models()) != 1:
            offered = f" It has: {', '.join(map(str, names[:20]))}." if names else ""
            raise SettingError(f"Say with --model_name which model of {self._address} is to write.{offered}")
        return names[0]

    def start(self) -> None:
        if not self.is_started:
            self._models()
        self.is_started = True

    def fingerprint(self) -> Any:
        return [self._address, self._model]

    def ask(self, readings: Sequence[Reading], settings: Settings) -> Iterator[list[Draft]]:
        """The first photo goes alone, since a server may have to load its model."""
        yield [self._draft(readings[0], settings)]
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            yield from pool.map(lambda reading: [self._draft(reading, settings)], readings[1:])
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _draft(self, reading: Reading, settings: Settings) -> Draft:
        try:
            self.photo_of(reading).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        except ImageError as error:
            return Draft("", failure=str(error))
        photo = {"url": f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"}
        words = words_for(reading, prompt_for(settings))
        content = [{"type": "image_url", "image_url": photo}, {"type": "text", "text": words}]
        options = {"temperature": 0} | self.options_of(settings)
        tokens = options.pop("max_new_tokens")
        try:
            draft = self._ask(content, tokens, options)
            if draft.is_cut and not re.sub(r"(?s)<think>.*?(</think>|$)", "", draft.text).strip():
                return self._ask(content, tokens + _TOKENS_TO_THINK, options)
            return draft
        except self._openai.APIError as error:
            if getattr(error, "status_code", None) not in _OF_ONE_PHOTO or _IS_BLIND.search(error.message):
                raise self._stopped(error) from None
            return Draft("", failure=f"the server answered {_said(error)}")

    def _ask(self, content: Any, tokens: int, options: dict[str, Any]) -> Draft:
        sent = options | {"max_completion_tokens" if "max_tokens" in self._refused else "max_tokens": tokens}
        sent = {name: value for name, value in sent.items() if name not in self._refused}
        try:
            messages = [{"role": "user", "content": content}]
            choice = self._client.chat.completions.create(model=self._model, messages=messages, **sent).choices[0]
            if choice.message.refusal or choice.finish_reason == "content_filter":
                return Draft(f"I can't. {choice.message.refusal or 'A filter stopped the answer.'}")
            return Draft((choice.message.content or "").lstrip(), is_cut=choice.finish_reason == "length")
        except self._openai.BadRequestError as error:
            if error.param not in sent.keys() & {"max_tokens", "temperature"}:  # as OpenAI's reasoning models do
                raise
            self._refused.add(error.param)
            return self._ask(content, tokens, options)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise ServerError(f"{self._address} doesn't answer as an OpenAI-style server does.") from None

    def _stopped(self, error: Any) -> ServerError:
        status, again = (
            getattr(error, "status_code", None),
            "The captions so far are kept, and the job can go on later.",
        )
        if isinstance(error, self._openai.APITimeoutError):
            return ServerError(f"{self._address} didn't answer in {self._timeout:g} seconds (--timeout). {again}")
        if status is None:
            return ServerError(f"Couldn't reach {self._address}. Is the server running? {again}")
        advice = {401: f"Set the variable {KEY_VARIABLE}.", 404: "Check the address and --model_name."}
        return ServerError(f"{self._address} answered {_said(error)} {advice.get(status, again)}")


def _said(error: Any) -> str:
    """A server may repeat the key."""
    body = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
    text = " ".join(str(body or error.response.reason_phrase).split())
    if key := os.environ.get(KEY_VARIABLE):
        text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "(the key)", text)
    return f"{error.status_code}: {''.join(filter(str.isprintable, text[:300])).rstrip('.')}."
