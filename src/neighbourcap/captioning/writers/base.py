"""What every writer offers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ...errors import SettingError
from ...registry import Registry
from ..reader import Reading
from ..settings import Settings


@dataclass(frozen=True)
class Draft:
    text: str
    reports: Mapping[str, Any] = field(default_factory=dict)  # the writer's own `keywords` and `attributes`
    is_cut: bool = False  # the model ran out of tokens
    failure: str = ""  # why this photo gets no caption, though others may
    writer: str = ""  # the name of another writer, if that one wrote it


class Writer:
    """A subclass supplies `load` and `write`. It knows nothing of names, corrections or files."""

    model: Any = None  # in transformers' sense, if it has one
    name = ""  # for messages and for the mark in a photo, so it is no path and no address
    sources: Sequence[str] = ()  # what to give as `model` to load it again
    remembered: Mapping[str, Any] = {}  # and the other keywords that `load` then needs; never a key
    reports: tuple[str, ...] = ()  # the keys of a draft's
    follows_prompts = False  # and can be asked for a language
    is_started = False
    is_slow = False  # then its drafts of a library's photos are cached
    can_fork = False  # whether copies of the process may write side by side

    @classmethod
    def load(cls, model: str, options: dict[str, Any]) -> Self | None:
        """None if `model` isn't one of its kind. It takes the keywords that are its own out of `options`."""
        raise NotImplementedError

    def write(self, readings: Sequence[Reading], settings: Settings) -> Iterable[list[Draft]]:
        """For each reading equally many drafts, the best first."""
        raise NotImplementedError

    def start(self) -> None:
        """Load what `write` needs, or raise. A renewal leaves that to `write`, which it may never call."""

    def check(self, settings: Settings) -> None:
        """Raise `SettingError` for what it can't follow."""
        asked = {"--prompt": settings.prompt not in ("", "short"), "--language": settings.language}
        if (flags := " or ".join(filter(asked.get, asked))) and not self.follows_prompts:
            raise SettingError(
                f"The model {self.name!r} can't follow {flags}. Give --model a vision-language model, such as "
                "HuggingFaceTB/SmolVLM-500M-Instruct, or the address of a server that runs one."
            )

    def finished(self, draft: Draft, settings: Settings) -> Draft:
        """What it makes of a draft of its own, be that new or from the cache."""
        return draft

    def prepare(self, photo: Any) -> Any:
        """What it needs of a photo that isn't a library's file. That, or else the file, becomes `image.photo`."""
        return None

    def explain(self, readings: Sequence[Reading], texts: Sequence[str], settings: Settings) -> list[dict[str, Any]]:
        """Its own `confidence`, `copied_words` and `words` for each text. Every reading has equally many texts."""
        return [{"confidence": None, "copied_words": {}, "words": []} for _ in texts]

    def fingerprint(self) -> Any:
        """What sets it apart from every other writer, as JSON."""
        return [type(self).__name__, *self.sources]

    def stored_settings(self) -> dict[str, Any]:
        """What decides its drafts where a call doesn't say."""
        return {}

    def request(self, reading: Reading, settings: Settings) -> Any:
        """All that decides a slow writer's draft besides the picture, as JSON. None keeps it out of the cache."""
        return [settings.text, settings.max_characters, settings.banned_words, dict(settings.generation)]

    def vocabulary(self) -> Sequence[str]:
        """The words that it is known to write."""
        return ()


WRITERS = Registry[type[Writer]]("writer")
register_writer = WRITERS.register
