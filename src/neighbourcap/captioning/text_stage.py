"""From any writer's draft to the caption: corrections, names, length and prefix."""

from typing import NamedTuple

from ..checking.banning import has_banned
from ..text.naming import Thing, with_names
from ..text.normalising import tidy_caption
from .limits import within_limits
from .reader import Reading
from .settings import Settings


class Caption(NamedTuple):
    text: str  # without the prefix
    unnamed: str  # before names went in
    changes: tuple[str, ...]  # which of "correction", "length" and "names" changed the draft


def finish(draft: str, reading: Reading, settings: Settings, takes_correction: bool) -> Caption:
    if takes_correction and (taught := _correction(draft, reading, settings)):
        return Caption(taught, taught, ("correction",))
    short = within_limits(draft, settings)
    named = _named(short, reading, settings)
    return Caption(named, short, ("length",) * (short != draft) + ("names",) * (named != short))


def with_prefix(text: str, settings: Settings) -> str:
    return f"{settings.prefix.strip()} ".lstrip() + text


def _correction(draft: str, reading: Reading, settings: Settings) -> str | None:
    """The caption that this very photo was taught last, if the settings allow it."""
    entry = reading.neighbours and reading.neighbours.same_photo
    if not entry or not entry.captions:
        return None
    text = entry.captions[-1].strip()
    # "A dog ." is how a data set was tokenised, and not how anyone typed it.
    text = tidy_caption(text) if text.endswith(" .") else text
    if text.startswith(draft) and {"max_new_tokens", "max_length"} & settings.generation.keys():
        return None  # the writer has cut it to that many tokens
    return text if text.startswith(tidy_caption(settings.text)) and _is_allowed(text, settings) else None


def _named(text: str, reading: Reading, settings: Settings) -> str:
    names = [each.name for each in reading.names if settings.use_names and not _is_banned(each.name.text, settings)]
    if not names:
        return text
    things = [Thing(name.text, name.kind, name.also_called) for name in names]
    named = with_names(text, things, len(tidy_caption(settings.text)))
    return named if len(named) <= (settings.max_characters or len(named)) else text


def _is_allowed(text: str, settings: Settings) -> bool:
    return len(text) <= (settings.max_characters or len(text)) and not _is_banned(text, settings)


def _is_banned(text: str, settings: Settings) -> bool:
    return has_banned(text, settings.banned_words)
