"""The checks that a written copy must pass before it replaces a file. Each raises `ValueError`."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import cast

from ..photos.metadata.containers import OLDER_METADATA, XMP, parts_of
from ..photos.metadata.exiftool import ExifTool, Tags
from ..photos.metadata.fields import ALT_TEXT, CAPTIONS, MARK, TRANSLATION, XMP_LISTS, XMP_TEXTS, alternatives, plain
from ..photos.metadata.texts import Texts
from ..photos.metadata.xmp import Packet
from ..storage import digest_bytes

# Where things are, which other checks follow up, and what the file system or ExifTool says about the file.
_MAY_CHANGE = re.compile(
    r"SourceFile|(System|ExifTool|XMP[\w-]*):.*|.*(Offsets?|Start|IPTCDigest|:MediaData(Size)?|_Flags)"
)
_POINTER = re.compile(r"(.*(?:Image|Thumbnail|HiddenData))(?:Start|Offset)")
_SLACK_BYTES = 1024


@contextmanager
def mapped(file: Path) -> Iterator[bytes]:
    """A scan can be larger than the memory."""
    with file.open("rb") as stream, mmap(stream.fileno(), 0, access=ACCESS_READ) as data:
        yield cast(bytes, data)


def check_texts(wanted: Texts, found: Texts) -> None:
    """Our text is there, and the rest of the XMP says what it said."""
    languages = alternatives(wanted.mark.wrote if wanted.mark else ())
    for name in (name for name in (*CAPTIONS, ALT_TEXT, *languages) if name != TRANSLATION):
        if plain(wanted.text(name)) != plain(found.text(name)):
            raise ValueError(f"its {name} didn't read back as it was written")
    if [*map(plain, sorted(wanted.keywords))] != [*map(plain, sorted(found.keywords))] or wanted.mark != found.mark:
        raise ValueError("its keywords or our mark didn't read back as they were written")
    before, after = wanted.xmp or Packet(), found.xmp or Packet()
    for name in {*before, *after} - {*XMP_TEXTS, *XMP_LISTS, MARK}:
        if before.digest(name) != after.digest(name):
            raise ValueError(f"writing would change its {name.rpartition('}')[2]}")


def check_parts(file_type: str, old: Path, new: Path, rewrites_older_metadata: bool) -> None:
    """Every part of the file that we didn't mean to change has the same bytes."""
    changed = (XMP, OLDER_METADATA) if rewrites_older_metadata else (XMP,)
    before, after = (_digests(file_type, file, changed) for file in (old, new))
    for kind in before:
        if Counter(before[kind]) - Counter(after.get(kind, ())):  # ExifTool may move a file's notes forward
            raise ValueError(f"writing would change or move its {kind}")


def check_nothing_dropped(old: Path, new: Path, growth: int) -> None:
    """A TIFF file can hold data that no tag names, and ExifTool copies only what one does."""
    if _count_filled(new) < _count_filled(old) + growth - _SLACK_BYTES:
        raise ValueError("writing would drop data that ExifTool doesn't know")


def check_pointers(old: Path, old_tags: Tags, new: Path, new_tags: Tags) -> None:
    """Previews and gain maps are where the file says they are."""
    with mapped(old) as before, mapped(new) as after:
        found = [content for _, content in _pointed_at(after, new_tags)]
        for name, content in _pointed_at(before, old_tags):
            is_real = content.startswith(b"\xff\xd8") or "Hidden" in name
            if is_real and content not in found:
                raise ValueError(f"its {name.rpartition(':')[2]} would no longer be where the file says it is")


def check_tags(tool: ExifTool, old: Path, new: Path, changed: Collection[str]) -> None:
    """Where ExifTool has laid out EXIF or IPTC anew, all other tags have the values that they had."""
    before, after = (_counted(tool.tags(["-unknown"], file)[0]) for file in (old, new))
    for name, value in (before - after) + (after - before):
        is_twice = after[name, value] > 1 and name in changed  # as when a PNG's EXIF is in an older kind of chunk
        if is_twice or (name not in changed and not _MAY_CHANGE.fullmatch(name)):
            raise ValueError(f"writing would change its tag {name}")


def _counted(tags: Tags) -> Counter[tuple[str, str]]:
    return Counter((re.sub(r"Copy\d+:", "", name), repr(values)) for name, values in tags.items())


def _digests(file_type: str, file: Path, changed: Collection[str]) -> dict[str, list[tuple[str, int]]]:
    found: dict[str, list[tuple[str, int]]] = {}
    with mapped(file) as data:
        for kind, start, end, position in parts_of(file_type, data, file):
            if kind not in changed and start < min(end, len(data)):
                found.setdefault(kind, []).append((digest_bytes(data[start:end]), position))
    return found


def _pointed_at(data: bytes, tags: Tags) -> Iterator[tuple[str, bytes]]:
    for name, (start, *_) in tags.items():
        if (pointer := _POINTER.fullmatch(name)) and start.isdigit() and int(start):
            group, what = name.split(":")[0], pointer[1].rpartition(":")[2]
            sizes = (each[0] for tag, each in tags.items() if re.fullmatch(rf"{group}:(.*:)?{what}Length", tag))
            if (size := next(sizes, "")).isdigit():
                yield pointer[1], data[int(start) : int(start) + int(size)]


def _count_filled(file: Path) -> int:
    with file.open("rb") as stream:
        return sum(len(chunk) - chunk.count(0) for chunk in iter(lambda: stream.read(2**20), b""))
