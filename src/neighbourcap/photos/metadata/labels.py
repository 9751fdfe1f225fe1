"""What the owner has said of a photo, in any of its files: who is in it, its caption and its keywords."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..raw_files import RAW_SUFFIXES
from . import takeout
from .embedded import texts_inside
from .fields import IPTC_KEYWORDS, SUBJECT, XMP_LISTS, plain, readable
from .mark import Mark
from .people import NAME_LISTS, NOBODY, OTHER_TREES, REGIONS, People, path_of, people_of, pets_of
from .reading import read_xmp
from .text_marks import marked_texts
from .texts import Texts
from .xmp import Packet

_XMP, _TEXT = (".xmp", ".XMP"), (".txt", ".caption")
_MOST_BYTES = 2**24


class Labels(NamedTuple):
    """None of it is what we wrote."""

    people: People = NOBODY
    captions: tuple[str, ...] = ()  # with the title
    keywords: tuple[str, ...] = ()  # each level of a tree by itself, and the names of pets' regions


def people_in(files: Sequence[Path]) -> People:
    """As `labels_of(files).people`, but quicker."""
    sources, note = _sources(files, only_xmp=True), takeout.note_of(files[0])
    return _people(sources, note) if note or any(each.xmp for each in sources) else NOBODY


def labels_of(files: Sequence[Path]) -> Labels:
    """`files` are one photo's, such as a JPEG and its RAW file. Their sidecars are found."""
    sources, note = _sources(files, only_xmp=False), takeout.note_of(files[0])
    captions = [
        next((each.own_words for each in sources if each.own_words), ""),
        *(each.text("dc:title") for each in _deciding(sources, ["dc:title"]).values()),
        *map(_own_words_in, _sidecars(files, _TEXT)),
        text if isinstance(text := note.get("description"), str) else "",
    ]
    keywords = [*(level for keyword in _keywords(sources) for level in path_of(keyword)), *pets_of(_regions(sources))]
    return Labels(_people(sources, note), _distinct(captions), _distinct(keywords))


def _people(sources: Sequence[Texts], note: dict[str, Any]) -> People:
    listed = [
        each.get("PersonName") or each.get("", "")
        for name, xmp in _deciding(sources, NAME_LISTS).items()
        for each in xmp.records(name)
    ]
    exported = note["people"] if isinstance(note.get("people"), list) else []
    names = [each["name"] for each in exported if isinstance(each, dict) and isinstance(each.get("name"), str)]
    return people_of(_regions(sources), listed, _keywords(sources), names)


def _regions(sources: Sequence[Texts]) -> list[dict[str, str]]:
    return [each for name, xmp in _deciding(sources, REGIONS).items() for each in xmp.records(name) if "" not in each]


def _keywords(sources: Sequence[Texts]) -> list[str]:
    trees = (item.text for name, xmp in _deciding(sources, OTHER_TREES).items() for item in xmp.items(name))
    words = [*(word for name in XMP_LISTS for word in _list(sources, name)), *trees]
    ours = {word for each in sources if each.mark for word in each.mark.keywords}  # which tools copy to other files
    return [word for word in words if word not in ours]


def _deciding(sources: Sequence[Texts], names: Sequence[str]) -> dict[str, Packet]:
    """These properties, from the first file in which someone has set or deleted any. Our copies may be outdated."""
    for texts in sources:
        xmp, copied = texts.xmp, (texts.mark or Mark()).copied
        if xmp and (own := {name: xmp for name in names if xmp.digest(name) != copied.get(name, "")}):
            return own
    return {}


def _list(sources: Sequence[Texts], name: str) -> list[str]:
    """A list hides those of later files, unless we began it with a copy of them."""
    if not sources:
        return []
    texts, mark = sources[0], sources[0].mark or Mark()
    words = [*texts.lists.get(name, ()), *map(readable, texts.lists.get(IPTC_KEYWORDS, ()) if name == SUBJECT else ())]
    copied = mark.copied_keywords.get(name, ())
    own = [word for word in words if word not in copied]
    if name in texts.lists and name not in mark.copied_keywords:
        return own
    return own + [word for word in _list(sources[1:], name) if word in words or word not in copied]


def _sources(files: Sequence[Path], only_xmp: bool) -> list[Texts]:
    """Sidecars come first, as they do for photo tools."""
    found, suffixes = [], {_extension(file.suffix) for file in files}
    suffixes |= set(map(_extension, RAW_SUFFIXES)) if "jpg" in suffixes else set()  # they are one photo
    for sidecar in _sidecars(files, _XMP):
        with suppress(OSError, ValueError):  # a job that writes there names the cause
            texts = read_xmp(sidecar.read_bytes()) if sidecar.stat().st_size < _MOST_BYTES else Texts()
            owner = (texts.xmp and texts.xmp.text("photoshop:SidecarForExtension")) or (texts.mark or Mark()).suffix
            if not owner or _extension(owner) in suffixes or any(sidecar.stem == file.name for file in files):
                found.append(texts)
    for texts in (texts_inside(file, only_xmp) for file in files):
        # A program may have exported our sidecar into the photo, where its copies are all that there is.
        found.append(replace(texts, mark=replace(texts.mark, copied={}, copied_keywords={})) if texts.mark else texts)
    return found


def _sidecars(files: Sequence[Path], suffixes: Sequence[str]) -> list[Path]:
    names = list(map(os.fspath, files))
    starts = dict.fromkeys([*names, *(os.path.splitext(name)[0] for name in names)])  # noqa: PTH122
    return [Path(start + suffix) for start in starts for suffix in suffixes if os.path.isfile(start + suffix)]  # noqa: PTH113


def _own_words_in(text_file: Path) -> str:
    with suppress(OSError, ValueError), text_file.open("rb") as stream:
        return marked_texts(text_file, stream.read(2**16).decode(errors="surrogateescape")).own_words
    return ""


def _extension(suffix: str) -> str:
    return suffix.strip(". ").lower().replace("jpeg", "jpg")


def _distinct(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(plain, texts))))
