"""What every writer offers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ...registry import Registry
from ..reader import Reading
from ..settings import Settings


@dataclass(frozen=True)
class Draft:
    text: str
    reports: Mapping[str, Any] = field(default_factory=dict)  # the writer's own `keywords` and `attributes`


class Writer:
    """A subclass supplies `load` and `write`. It knows nothing of names, corrections or files."""

    model: Any = None  # in transformers' sense, if it has one
    sources: Sequence[str] = ()  # what to give as `model` to load it again
    reports: tuple[str, ...] = ()  # the keys of a draft's
    is_slow = False  # then its drafts of a library's photos are cached
    can_fork = False  # whether copies of the process may write side by side

    @classmethod
    def load(cls, model: str, options: dict[str, Any]) -> Self | None:
        """None if `model` isn't one of its kind. It takes the keywords that are its own out of `options`."""
        raise NotImplementedError

    def write(self, readings: Sequence[Reading], settings: Settings) -> list[list[Draft]]:
        """For each reading equally many drafts, the best first."""
        raise NotImplementedError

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
        """All that decides a slow writer's draft besides the picture, as JSON."""
        return [settings.text, settings.max_characters, settings.banned_words, dict(settings.generation)]

    def vocabulary(self) -> Sequence[str]:
        """The words that it is known to write."""
        return ()


WRITERS = Registry[type[Writer]]("writer")
register_writer = WRITERS.register
