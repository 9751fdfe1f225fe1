"""The JSON file that Google Takeout puts beside each photo, with its description and its people."""

import json
import os
import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..images import IMAGE_SUFFIXES

# Takeout adds this to the photo's name, cuts the result to a length, and then numbers namesakes.
_ENDING, _LONGEST_NAME, _MOST_BYTES = ".supplemental-metadata", 51, 2**20
_NUMBERED = re.compile(r"(.*?)(\(\d+\))?", re.DOTALL)
_EDITED = re.compile(r"-(edited|bearbeitet|modifié|editado|modificato|bewerkt|edytowane|編集済み)(?=(\(\d+\))?\.\w+$)")


class TakeoutDescriptions:
    """It remembers the folder that it was last asked about, so ask about one folder's photos in a row."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._descriptions: dict[str, str] = {}

    def of(self, photo: Path) -> str:
        """Empty if there is none. An edited copy has no JSON file of its own, and shares the original's."""
        if photo.parent != self._folder:
            self._folder, self._descriptions = photo.parent, _descriptions_in(photo.parent)
        name = unicodedata.normalize("NFC", photo.name).casefold()
        return self._descriptions.get(name, self._descriptions.get(_EDITED.sub("", name), ""))


def note_of(photo: Path) -> dict[str, Any]:
    """One photo's JSON, or nothing. It lists no folder, so it costs the same in one of any size."""
    name = unicodedata.normalize("NFC", photo.name).casefold()
    notes = {photo_name(note, found["title"]).casefold(): found for note in _notes_for(photo) if (found := _read(note))}
    return notes.get(name) or notes.get(_EDITED.sub("", name), {})


def common_start(name: str) -> str:
    """The same for a photo and for all of its sidecars, even for Takeout's numbered and shortened ones."""
    return (_EDITED.sub("", name) if "-" in name else name).partition(".")[0].partition("(")[0][:40].casefold()


def _notes_for(photo: Path) -> list[Path]:
    """The JSON files that have one of the names which Takeout would give this photo's."""
    folder, name = os.path.split(photo)
    names, room = [], _LONGEST_NAME - len(".json")
    for stem, suffix in map(os.path.splitext, dict.fromkeys([name, _EDITED.sub("", name)])):
        for start, number in dict.fromkeys([(stem, ""), _NUMBERED.fullmatch(stem).groups("")]):  # type: ignore[union-attr]
            whole = start + suffix + _ENDING  # which has been cut to various lengths over the years
            lengths = (len(start), room, *range(len(start + suffix), len(whole) + 1))
            names += [f"{whole[:length]}{number}.json" for length in lengths]
    paths = (os.path.join(folder, each) for each in dict.fromkeys(names))  # noqa: PTH118
    return list(map(Path, filter(os.path.isfile, paths)))


def is_takeout(document: Any) -> bool:
    return isinstance(document, dict) and "photoTakenTime" in document and isinstance(document.get("title"), str)


def photo_name(note: Path, title: str) -> str:
    """The photo that the JSON file `note` belongs to. Its `title` alone can't tell, since namesakes share it."""
    title, stem = (unicodedata.normalize("NFC", text) for text in (title, note.stem))
    start, number = (stem, "") if title.startswith(stem) else _NUMBERED.fullmatch(stem).groups("")  # type: ignore[union-attr]
    name, dot, rest = start.rpartition(".")
    if not (dot and _ENDING.startswith(dot + rest)):
        name = start
    if Path(name).suffix.lower() not in IMAGE_SUFFIXES and len(name) < len(title):  # the cut fell within the name
        # Long names that begin alike have numbered JSON files, while the photos' own names may still differ.
        first_title = _read(note.with_name(f"{start}.json")).get("title", title) if number else title
        number = number if _cut(unicodedata.normalize("NFC", first_title)) == _cut(title) else ""
        name = _cut(name + title[len(name) :])
    return number.join(os.path.splitext(name))  # noqa: PTH122


def _cut(name: str) -> str:
    stem, suffix = os.path.splitext(name)  # noqa: PTH122
    return stem[: _LONGEST_NAME - len(suffix)] + suffix


def _descriptions_in(folder: Path) -> dict[str, str]:
    found = {}
    with suppress(OSError), os.scandir(folder) as entries:
        for note in (Path(entry) for entry in entries if entry.name.lower().endswith(".json")):
            if document := _read(note):
                text = document.get("description")
                found[photo_name(note, document["title"]).casefold()] = text.strip() if isinstance(text, str) else ""
    return found


def _read(note: Path) -> dict[str, Any]:
    """Empty for a file that isn't Takeout's."""
    with suppress(OSError, ValueError, RecursionError):
        if note.is_file() and note.stat().st_size < _MOST_BYTES and is_takeout(found := json.loads(note.read_bytes())):
            return found
    return {}
