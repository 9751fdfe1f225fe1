"""What a run remembers in each folder, so that `--renew` needs no other flag. No path is ever stored in a photo."""

import json
import logging
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import SettingError, StorageError
from ..photos.metadata.text_marks import MARKS_FOLDER
from ..storage import read_json
from .photo_finder import EMBED, PLACES, XMP, folders_in
from .replacing import share_like
from .text_sidecar import store_hidden

logger = logging.getLogger(__name__)
Flags = dict[str, Any]  # arguments of `caption_photos`
_VERSION = 1
_WHEREVER_MARKED = "marked"
_FOLDERS = ("model", "careful_model", "memory")
_OF_THE_WRITER = ("model", "careful_model", "model_name", "tiles", "prompt", "language")
_ONLY_MARKED = "only_marked"  # single photos were named, and never their folder
_WIDENING = ("if_captioned", "keywords", "keywords_only", _ONLY_MARKED)


class Run(NamedTuple):
    places: tuple[str, ...] | None  # None for wherever a photo has a mark
    flags: Flags
    folders: set[Path]
    only_marked: bool = False  # of those places, only the ones that have a mark


def runs_path(folder: Path) -> Path:
    return folder / MARKS_FOLDER / "runs.json"


def remember(folder: Path, places: Collection[str] | None, flags: Mapping[str, Any], is_for_all: bool) -> None:
    """A flag that isn't given again stays as it was. The file is open to the same people as `folder`.

    What was asked for single photos never spreads to the rest of their folder.
    """
    old, given, new = _read(folder), stored_flags(flags, folder), dict[str, Flags]()
    for place in places or [_WHEREVER_MARKED]:
        earlier = old.get(place := _key(place, flags.get("language")), {})
        if given.get("model") or given.get("careful_model"):  # what was for another writer may not suit this one
            earlier = {name: value for name, value in earlier.items() if name not in _OF_THE_WRITER}
        if is_for_all or not places:
            new[place] = _for_all(earlier) | given
        elif place in old and not earlier.get(_ONLY_MARKED):
            new[place] = earlier | _for_all(given | {_ONLY_MARKED: True})
        else:
            new[place] = earlier | given | {_ONLY_MARKED: True}
    if old | new != old:
        text = json.dumps({"format_version": _VERSION, "places": old | new}, indent=2)
        store_hidden(runs_path(folder), text, folder)
    if not runs_path(folder).stat().st_mode & 0o077:  # earlier releases made it as private as any one photo
        share_like(folder, runs_path(folder))


def _key(place: str, language: str | None) -> str:
    """Where languages stand side by side, each has a run of its own."""
    return f"{place}@{language}" if language and place in (XMP, EMBED) else place


def _runs_in(earlier: Mapping[str, Flags], place: str, given: Flags) -> list[Flags]:
    found = [flags for key, flags in earlier.items() if key.partition("@")[0] == place]
    if "language" in given:
        found = [earlier[key]] if (key := _key(place, given["language"])) in earlier else found[-1:]
    return found or [earlier.get(_WHEREVER_MARKED, {})]


def _for_all(flags: Flags) -> Flags:
    return {name: value for name, value in flags.items() if not (flags.get(_ONLY_MARKED) and name in _WIDENING)}


def recall(roots: Sequence[Path], places: Sequence[str], given: Flags) -> list[Run]:
    """The runs that renew these photos. A folder that is new takes after the one around it."""
    stored: dict[Path, tuple[Path, dict[str, Flags]]] = {}
    runs: dict[str, Run] = {}
    for folder in folders_in(roots):
        own = _read(folder)
        home, earlier = stored[folder] = (folder, own) if own else stored.get(folder.parent, (folder, {}))
        alike: dict[str, list[str]] = {}
        used = {key.partition("@")[0] for key in earlier}
        for place in places or [place for place in PLACES if place in used] or [_WHEREVER_MARKED]:
            for flags in (recalled_flags(each, home, given) for each in _runs_in(earlier, place, given)):
                alike.setdefault(json.dumps(_for_all(flags) if places else flags, sort_keys=True), []).append(place)
        for text, names in alike.items():
            chosen = None if names == [_WHEREVER_MARKED] else tuple(names)
            only_marked = bool((flags := json.loads(text)).pop(_ONLY_MARKED, False))
            runs.setdefault(f"{chosen}{text}", Run(chosen, flags, set(), only_marked)).folders.add(folder)
    return list(runs.values())


def stored_flags(flags: Mapping[str, Any], home: Path) -> Flags:
    """A folder is stored with the way to it too, since it may move together with the photos."""

    def stored(name: str) -> Any:
        if not Path(name).is_absolute():
            return name  # on the Hub
        with suppress(ValueError):  # another drive on Windows
            return {"path": name, "from_here": os.path.relpath(name, home.resolve())}
        return {"path": name, "from_here": name}

    return {name: _each(stored, value) if name in _FOLDERS else value for name, value in flags.items()}


def recalled_flags(flags: Flags, home: Path, given: Flags) -> Flags:
    """Those that weren't `given` anew."""

    def found(stored: Any) -> str:
        if isinstance(stored, str):
            return stored
        places = [Path(stored["path"]), (home.resolve() / stored["from_here"]).resolve()]
        for place in places if stored["from_here"].startswith("..") else reversed(places):
            if place.exists():
                return str(place)
        raise SettingError(
            f"The captions in {home} were written with {stored['path']}, which is gone. "
            "Say where it is now, with --memory, --model or --careful_model."
        )

    left_out = {*given, *(["revision", "subfolder"] if "model" in given else [])}
    for name in given.keys() & {"model", "careful_model"}:
        if flags.get(name) not in (given[name], [given[name]]):  # it is another one
            left_out |= {"careful_model", "model_name", "tiles"}
    return {
        name: _each(found, value) if name in _FOLDERS else value
        for name, value in flags.items()
        if name not in left_out
    }


def _each(convert: Any, value: Any) -> Any:
    return list(map(convert, value)) if isinstance(value, list) else convert(value)


def _read(folder: Path) -> dict[str, Flags]:
    if not os.path.lexists(path := runs_path(folder)):
        return {}
    stored = read_json(path)
    places = stored.get("places")
    if (
        stored.get("format_version") != _VERSION
        or not isinstance(places, dict)
        or not all(isinstance(each, dict) for each in places.values())
    ):
        raise StorageError(f"{path} is damaged, or from a newer neighbourcap. Delete it, and give all flags again.")
    return places
