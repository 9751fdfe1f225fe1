"""Records become one entry per image, with clean captions and an id of its own."""

import logging
import posixpath
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

from ...errors import DataError
from ...storage import digest_bytes
from ...text.caption_limits import MAX_CAPTION_CHARACTERS, MAX_CAPTIONS_PER_PHOTO
from .locating import ImageLocator, NoImageError
from .records import Entry, Problems, Record, Source
from .values import SPLITS, as_text, plain_path, split_in_name, storable

logger = logging.getLogger(__name__)
_split_in_name = lru_cache(maxsize=64)(split_in_name)


def merge_records(sources: Iterable[Source], locator: ImageLocator, problems: Problems) -> list[Entry]:
    kept = _in_one_split(_entries(sources, locator, problems), problems)
    for entry in kept:
        if len(entry.captions) > MAX_CAPTIONS_PER_PHOTO:
            detail = f"{entry.name} has {len(entry.captions)}, and keeps the first {MAX_CAPTIONS_PER_PHOTO}"
            problems.add(entry.place, "too many captions", detail)
            del entry.captions[MAX_CAPTIONS_PER_PHOTO:]
    return kept


def _entries(sources: Iterable[Source], locator: ImageLocator, problems: Problems) -> list[Entry]:
    entries: dict[tuple[object, ...], Entry] = {}
    for source in sources:
        known: dict[tuple[object, ...], Entry] = {}  # by the image as written, so that it is looked for once
        for record in source.records:
            if not record.image and record.content is None:
                problems.add(record.place, "missing image", "the row names none")
                continue
            split = None if locator.options.resplit else _split(record, source)
            digest = None if record.content is None else digest_bytes(record.content)
            written = (record.image_id, record.image, digest, split)
            if (entry := known.get(written)) is None:
                entry = _new_entry(record, source, split, digest, locator)
                entry = known[written] = entries.setdefault((*entry.identity, split), entry)
                if entry.source != source.name and entry.needs_captions and record.captions is not None and not digest:
                    raise _overlap(entry, source.name)
            _add_record(entry, record, problems)
    listed = {entry.path: entry for entry in entries.values() if entry.path and not entry.needs_captions}
    repeated = set()
    for entry in entries.values() if listed else ():
        if entry.captions and (twin := listed.get(entry.path or "", entry)) is not entry:
            # All that a list of images can add is a split, and a held-out one wins.
            entry.split = max(entry.split, twin.split, key=(None, *SPLITS).index)
            repeated.add(twin)
    return [entry for entry in entries.values() if entry.captions or not (entry.needs_captions or entry in repeated)]


def _overlap(entry: Entry, other: str) -> DataError:
    advice = "Give the one to read in place of the folder, or move the other out of it."
    return DataError(f"{entry.source} and {other} both describe {entry.name}. {advice}")


def _split(record: Record, source: Source) -> str | None:
    if record.split and not _split_in_name(record.split):
        advice = "Write train, validation or test, or give --resplit to ignore the source's splits."
        raise DataError(f"{record.place}: unknown split {record.split!r}. {advice}")
    return _split_in_name(record.split) if record.split else source.split


def _new_entry(record: Record, source: Source, split: str | None, digest: str | None, locator: ImageLocator) -> Entry:
    name = posixpath.normpath(plain_path(record.image)) if record.image else record.image_id or digest or ""
    entry = Entry(name, record.place, source.name, record.image_id or "", split=split, digest=digest)
    entry.needs_captions, entry.content = record.captions is not None, record.content
    if record.content is None:
        try:
            path = locator.locate(record.image, source.folder, _split_in_name(record.split or "") or source.split)
            if storable(path) != path:
                raise NoImageError("unreadable file name", f"{path} isn't valid Unicode. Rename it")
            entry.path, entry.name = path, locator.relative(path)
        except NoImageError as error:
            entry.fault = error.args
            if folder := source.name.rpartition("/")[0]:  # namesakes in two folders are two images
                entry.name = f"{folder}/{name}"
    return entry


def _add_record(entry: Entry, record: Record, problems: Problems) -> None:
    if record.group:
        entry.group = entry.group or storable(record.group)
        if entry.group != storable(record.group):
            problems.add(record.place, "image in two groups", f"{entry.name} stays in {entry.group!r}")
    if record.captions is not None:
        entry.captions += clean_captions(record.captions, record.place, entry.name, problems)


def clean_captions(values: Sequence[object], place: str, owner: str, problems: Problems) -> Iterator[str]:
    for value in values or [""]:
        text = as_text(value)
        if isinstance(value, (dict, list, bytes)) or "\0" in text or storable(text) != text:
            problems.add(place, "unreadable caption", f"that of {owner} isn't text")
        elif len(text) > MAX_CAPTION_CHARACTERS:
            problems.add(place, "caption too long", f"{len(text)} characters, limit {MAX_CAPTION_CHARACTERS}")
        elif text := " ".join(text.replace("\ufeff", "").split()):
            yield unicodedata.normalize("NFC", text)
        else:
            problems.add(place, "empty caption", owner)


def _in_one_split(entries: list[Entry], problems: Problems) -> list[Entry]:
    """An image that is in two splits stays in the held-out one, so that no score is flattered."""
    kept: dict[tuple[object, ...], Entry] = {}
    for entry in sorted(entries, key=lambda entry: -(None, *SPLITS).index(entry.split)):
        first = kept.setdefault(entry.identity, entry)
        if first is entry:
            continue
        if entry.split:
            detail = f"{entry.name} is also in {first.split} ({first.place}), so its {entry.split} rows are skipped"
            problems.add(entry.place, "image in two splits", detail)
        elif entry.source == first.source:  # the split is written on only one of its rows
            first.captions += entry.captions
        else:
            raise _overlap(first, entry.source)
    return [entry for entry in entries if kept[entry.identity] is entry]


def assign_ids(entries: list[Entry]) -> None:
    """Use the shortest kind of id that tells all images apart."""
    kinds: list[Callable[[Entry], str]] = [
        lambda entry: entry.image_id or entry.file_name,
        lambda entry: entry.file_name,
        lambda entry: entry.name,
        lambda entry: f"{entry.name}#{entry.digest or entry.image_id or digest_bytes(ascii(entry.path).encode())}",
    ]
    for kind in kinds:
        ids = [storable(kind(entry)) for entry in entries]
        if len(set(ids)) == len(ids):
            break
    else:
        raise DataError(f"{entries[0].source}: some rows share an image and its name but differ in their image id.")
    if kind is not kinds[0] and any(entry.image_id for entry in entries):
        logger.warning("Different images share an id, so file names serve as ids.")
    for entry, image_id in zip(entries, ids, strict=True):
        entry.image_id = image_id
