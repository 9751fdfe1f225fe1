"""Every image gets a split: the source's own, or a seeded one that keeps copies and groups together."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ...storage import digest_bytes
from .discovery import Folder
from .photo_captions import files_beside
from .records import Entry, Problems
from .values import fold, is_image_name, plain_path, split_in_name, split_of_folders

logger = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT_IMAGES = 5000


def read_split_lists(folder: Folder) -> dict[str, str]:
    """Images' splits by name, from files such as `Flickr_8k.trainImages.txt` or `val.txt` with a name a line."""
    listed: dict[str, str] = {}
    texts = [path for path in folder.files if path.lower().endswith(".txt") and split_in_name(Path(path).stem)]
    sidecars = set(files_beside([*filter(is_image_name, folder.files)], texts, ".txt").values()) if texts else set()
    for file in (folder.open(path) for path in texts if path not in sidecars):
        split = split_in_name(file.path.stem) or ""
        if all(is_image_name(line) or len(line.split()) < 2 for line in file.head.split("\n")[:20]):
            for place, line in file.lines():
                if listed.setdefault(name := fold(plain_path(line)).removeprefix("./"), split) != split:
                    listed[name] = "test" if "test" in (split, listed[name]) else "validation"
                    folder.problems.add(place, "image in two splits", f"{line} stays in {listed[name]}")
    return listed


def apply_source_splits(entries: list[Entry], listed: dict[str, str], problems: Problems) -> list[Entry]:
    """Add the splits that lists of names or the images' folders give, and skip what they leave out."""
    for entry in entries if listed else ():
        names = (entry.name, entry.file_name, entry.stem, entry.image_id)
        entry.split = entry.split or next((listed[key] for key in map(fold, names) if key in listed), None)
    if not any(entry.split for entry in entries):
        by_folder = [split_of_folders(entry.name) for entry in entries]
        # A folder `train` beside `car` and `ship` holds photos of trains.
        if all(by_folder) and "train" in by_folder:
            for entry, split in zip(entries, by_folder, strict=True):
                entry.split = split
    if not any(entry.split == "train" for entry in entries):
        return entries
    for entry in entries:
        if entry.split is None:
            problems.add(entry.place, "image in no split", f"{entry.name} (--resplit ignores the source's splits)")
    return [entry for entry in entries if entry.split]


def complete_splits(entries: list[Entry], seed: int | None, problems: Problems) -> None:
    """With a seed, carve validation from train if there is none, and test too if the source has no splits."""
    given = {entry.split for entry in entries}
    wanted = [] if "validation" in given else ["validation", "test"] if given == {None} else ["validation"]
    groups: dict[str, set[str]] = {}
    for entry in entries:
        entry.split = entry.split or "train"
        if entry.group and entry.split not in (seen := groups.setdefault(entry.group, {entry.split})):
            seen.add(entry.split)
            detail = f"the source divides {entry.group!r}. Its splits are kept; --resplit replaces them"
            problems.add(entry.place, "group in two splits", detail)
    train = [entry for entry in entries if entry.split == "train"]
    if seed is None or not wanted or not train:
        return
    # Ordered by file name alone, so that neither the layout nor the order of its rows matters.
    units = sorted(_units(train), key=lambda unit: min(_rank(entry, seed) for entry in unit))
    size = min(max(1, round(HELD_OUT_SHARE * len(train))), MAX_HELD_OUT_IMAGES)
    for split in wanted:
        units = _hold_out(units, split, size) if len(units) > 1 else units
    counts = Counter(entry.split for entry in train)
    logger.info("Split with seed %d: %s.", seed, ", ".join(f"{counts[name]} {name}" for name in ["train", *wanted]))


def _rank(entry: Entry, seed: int) -> tuple[str, str]:
    return digest_bytes(f"{seed}/{fold(entry.file_name)!a}".encode()), entry.name


def _hold_out(units: list[list[Entry]], split: str, room: int) -> list[list[Entry]]:
    """Move the first units that fit, or else the smallest one, to `split`. Return the others."""
    chosen = set()
    for position, unit in enumerate(units):
        if len(unit) <= room:
            chosen.add(position)
            room -= len(unit)
    chosen = chosen or {min(range(len(units)), key=lambda position: len(units[position]))}
    for entry in (entry for position in chosen for entry in units[position]):
        entry.split = split
    return [unit for position, unit in enumerate(units) if position not in chosen]


def _units(entries: list[Entry]) -> list[list[Entry]]:
    """The sets of images that are linked by a group or by equal content."""
    parents = list(range(len(entries)))

    def root(position: int) -> int:
        while parents[position] != position:
            parents[position] = position = parents[parents[position]]
        return position

    first: dict[tuple[str, str], int] = {}
    for position, (entry, digest) in enumerate(zip(entries, _digests(entries), strict=True)):
        for kind, value in (("group", entry.group), ("content", digest)):
            if value:
                parents[root(position)] = root(first.setdefault((kind, value), position))
    units: dict[int, list[Entry]] = {}
    for position, entry in enumerate(entries):
        units.setdefault(root(position), []).append(entry)
    return list(units.values())


def _digests(entries: list[Entry]) -> Iterator[str | None]:
    """Only a file that shares its size with another can be a copy, so the others aren't read."""
    sizes = [entry.path and os.path.getsize(entry.path) for entry in entries]  # noqa: PTH202 (pathlib is slower)
    counts = Counter(sizes)
    for entry, size in zip(entries, sizes, strict=True):
        may_be_copy = entry.path and counts[size] > 1 and os.access(entry.path, os.R_OK)
        yield digest_bytes(Path(entry.path or "").read_bytes()) if may_be_copy else entry.digest
