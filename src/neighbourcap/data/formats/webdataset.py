"""WebDataset's tar files, in which the files of one sample follow each other and share a name up to its first dot."""

import json
import tarfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...errors import DataError
from .files import AnnotationFile, parse_json, register_format
from .records import PassedOverError, Record
from .tables import Row, read_rows
from .values import is_image_name

_TEXT_SUFFIXES = ("txt", "text", "caption")


@register_format("webdataset", suffixes=[".tar"])
def read_webdataset(file: AnnotationFile) -> Iterator[Record] | None:
    if file.path.suffix.lower() != ".tar":
        return None
    rows = list(_rows(file))
    if not (header := dict.fromkeys(key for _, row in rows for key in row)).keys() - {"image"}:
        raise PassedOverError(
            f"{file.name} has no images with a .txt or .json file each. If it is an archive, unpack it."
        )
    return read_rows(file, rows, header, image="image")


def _rows(file: AnnotationFile) -> Iterator[Row]:
    """The images stay in the file, which is mapped and never unpacked."""
    try:
        with tarfile.open(file.path, "r:", encoding="utf-8") as archive:
            members = [each for each in archive if each.isreg() and not Path(each.name).name.startswith(".")]
            end = archive.offset
    except tarfile.TarError as error:
        raise PassedOverError(f"{file.name} is damaged, compressed or isn't a tar file ({error}).") from error
    whole = pa.memory_map(str(file.path)).read_buffer()
    if whole[end : end + tarfile.BLOCKSIZE].to_pybytes() != bytes(tarfile.BLOCKSIZE):
        file.problems.add(file.name, "unread file", f"it is cut off or damaged after byte {end:,}")
    for _, sample in groupby(members, lambda each: Path(each.name).with_name(Path(each.name).name.partition(".")[0])):
        parts = {each.name: whole[each.offset_data : each.offset_data + each.size] for each in sample}
        images, place = [name for name in parts if is_image_name(name)], f"{file.name}, {next(iter(parts))}"
        if len(images) > 1:
            file.problems.add(place, "unreadable row", f"it has {len(images)} images, and a caption describes one")
        elif not images:
            file.problems.add(place, "missing image", "no image next to it has its name")
        else:
            try:
                yield place, _fields(parts, file) | {"image": {"bytes": parts[images[0]], "path": images[0]}}
            except (UnicodeError, json.JSONDecodeError, DataError) as error:
                advice = ". Name its encoding with --encoding" if isinstance(error, UnicodeError) else ""
                file.problems.add(place, "unreadable row", f"{error}{advice}")


def _fields(parts: dict[str, pa.Buffer], file: AnnotationFile) -> dict[str, Any]:
    """Those of its JSON. Its text, with a caption a line, comes before a caption in there."""
    fields: dict[str, Any] = {}
    texts: dict[str, Any] = {}
    for name, part in parts.items():
        if (suffix := name.rpartition(".")[2].lower()) in (*_TEXT_SUFFIXES, "json"):
            content = part.to_pybytes()
            text = content.decode(file.options.encoding or json.detect_encoding(content))
            if suffix != "json":
                texts["caption"] = [line for line in text.splitlines() if line.strip()]
            else:
                fields = found if isinstance(found := parse_json(text, name), dict) else {"captions": found}
    return fields | texts
