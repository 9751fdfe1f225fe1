"""A digest for each folder that changes with any file in it. It takes one `stat` a file, and opens none."""

import os
import time
from collections.abc import Container, Iterable
from pathlib import Path

import xxhash

from ..photos.cache.stamps import seconds_until_trusted, stamp_of
from ..photos.folders import managed_folder_of
from ..photos.metadata.text_marks import MARKS_FOLDER
from ..storage import unique_name

Stamps = dict[str, str]  # by real path


def folder_stamps(roots: Iterable[Path], left_out: Container[str] = ()) -> Stamps:
    """Of all folders that a walk of `roots` can enter, and of those that named files lie in.

    Whatever changes after it has returned gives other stamps, but for the files whose real paths are `left_out`.
    """
    stamps, entered, wait = Stamps(), set[str](), 0.0
    for root in roots:
        is_deep = os.path.isdir(root)  # noqa: PTH112
        waiting, asked_for = [os.path.realpath(root if is_deep else root.parent)], managed_folder_of(root)
        while waiting:
            folder = waiting.pop()
            if folder in (entered if is_deep else stamps):
                continue
            if is_deep and managed_folder_of(Path(folder)) not in (None, asked_for):
                continue
            stamps[folder], subfolders, seconds = listing_of(folder, left_out)
            wait = max(wait, seconds)
            if is_deep:
                entered.add(folder)
                waiting += map(os.path.realpath, subfolders)
    time.sleep(wait)
    return stamps


def listing_of(folder: str, left_out: Container[str] = ()) -> tuple[str, list[str], float]:
    """Its digest, which covers our hidden folder too, its other subfolders, and how long until that can be trusted."""
    digest, subfolders, newest, wait = xxhash.xxh3_128(), [], None, 0.0
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.path in left_out:
                    continue
                name = entry.name
                try:
                    if not entry.is_dir():
                        stamp = stamp_of(status := entry.stat())
                        if newest is None or status.st_ctime_ns > newest.st_ctime_ns:
                            newest = status
                    elif name == MARKS_FOLDER:
                        stamp, _, wait = listing_of(entry.path)
                    else:
                        stamp = "folder"
                        subfolders += [entry.path] * (not name.startswith("."))
                except OSError as error:  # such as a link that leads nowhere
                    stamp = f"error {error.errno}"
                digest.update(f"{name}/{stamp}/".encode(errors="surrogatepass"))
    except OSError:
        return unique_name(), [], 0.0
    return digest.hexdigest(), subfolders, max(wait, seconds_until_trusted(newest) if newest else 0.0)
