"""From any writer's draft to the caption: corrections, names, length and prefix."""

from dataclasses import replace
from typing import NamedTuple

from ..checking.banning import has_banned
from ..memory.names.recognising import Recognised
from ..text.naming import Thing, with_names
from ..text.normalising import tidy_caption
from .lent_words import with_better_nouns, with_lesson
from .limits import within_limits
from .reader import Reading
from .recognition import taken_for
from .settings import Settings

_SHORTEST_REST = 15  # in characters


class Caption(NamedTuple):
    text: str  # without the prefix
    unnamed: str  # before names went in
    changes: tuple[str, ...]  # which of "correction", "lesson", "length" and "names" changed the draft


def finish(draft: str, reading: Reading, settings: Settings, takes_correction: bool) -> Caption:
    if takes_correction and (taught := _correction(draft, reading, settings)):
        return Caption(taught, taught, ("correction",))
    taught = _with_lent_words(draft, reading, settings) if takes_correction else draft
    short = within_limits(taught, settings)
    named = _named(short, reading, settings)
    changes = ("lesson",) * (taught != draft) + ("length",) * (short != taught) + ("names",) * (named != short)
    return Caption(named, short, changes)


def with_prefix(text: str, settings: Settings) -> str:
    return f"{settings.prefix.strip()} ".lstrip() + text


def _correction(draft: str, reading: Reading, settings: Settings) -> str | None:
    """The caption that this very photo was taught last, if the settings allow it."""
    if (found := reading.neighbours) is None or found.same_row is None or not found.same_photo:
        return None
    if not (captions := (found.memory[found.same_row] if settings.use_names else found.same_photo).captions):
        return None
    text = captions[-1].strip()
    # "A dog ." is how a data set was tokenised, and not how anyone typed it.
    text = tidy_caption(text) if text.endswith(" .") else text
    if text.startswith(draft) and {"max_new_tokens", "max_length"} & settings.generation.keys():
        return None  # the writer has cut it to that many tokens
    return text if text.startswith(tidy_caption(settings.text)) and _is_allowed(text, settings) else None


def _with_lent_words(draft: str, reading: Reading, settings: Settings) -> str:
    if not (reading.neighbours and settings.is_english) or settings.generation.get("attributes"):
        return draft
    if not (lessons := reading.neighbours.lessons).nearby or not draft:
        return draft
    text = with_better_nouns(draft, lessons, reading.sight) if reading.sight else draft
    text = with_lesson(text, lessons, reading.sight)
    return text if text.startswith(tidy_caption(settings.text)) and not _is_banned(text, settings) else draft


def _named(text: str, reading: Reading, settings: Settings) -> str:
    """The rest of a caption gives way to the names, as long as a few words are left."""
    found = [each for each in reading.names if settings.use_names and not _is_banned(each.name.text, settings)]
    if not found:
        return text
    things = [Thing(each.name.text, each.name.kind, _also_called(each, text, reading)) for each in found]
    beginning, limit, rest = tidy_caption(settings.text), settings.max_characters, text
    while len(named := with_names(rest, things, len(beginning), settings.is_english)) > (limit or len(named)):
        room = len(rest) - (len(named) - (limit or 0))
        shorter = within_limits(rest, replace(settings, max_characters=room)) if room >= _SHORTEST_REST else rest
        if len(shorter) >= len(rest) or not shorter.startswith(beginning):
            return text
        rest = shorter
    return named


def _also_called(found: Recognised, text: str, reading: Reading) -> tuple[str, ...]:
    return found.name.also_called + (taken_for(found, text, reading.sight) if reading.sight else ())


def _is_allowed(text: str, settings: Settings) -> bool:
    return len(text) <= (settings.max_characters or len(text)) and not _is_banned(text, settings)


def _is_banned(text: str, settings: Settings) -> bool:
    return has_banned(text, settings.banned_words)
