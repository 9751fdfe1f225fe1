"""Files that list the images of a split."""

import os
from pathlib import Path

from .files import AnnotationFile
from .options import DataOptions
from .records import Problems
from .values import fold, is_image_name, plain_path, split_in_name


def read_split_lists(paths: list[str], options: DataOptions, problems: Problems) -> dict[str, str]:
    """Image names by split, from files such as `Flickr_8k.trainImages.txt` or `val.txt` with a name a line."""
    captioned = {path.rpartition(".")[0] for path in paths if is_image_name(path)}
    listed: dict[str, str] = {}
    for path in paths:
        stem, _, suffix = path.rpartition(".")
        if suffix.lower() != "txt" or stem in captioned or is_image_name(stem):
            continue
        if not (split := split_in_name(stem.rpartition(os.sep)[2])):
            continue
        file = AnnotationFile(Path(path), Path(path).name, options, problems)
        if not all(is_image_name(line) or len(line.split()) < 2 for line in file.head.split("\n")[:20]):
            continue
        for number, line in enumerate(file.text.split("\n"), 1):
            if (name := fold(plain_path(line.strip())).removeprefix("./")) and listed.setdefault(name, split) != split:
                kept = listed[name] = "test" if "test" in (split, listed[name]) else "validation"
                problems.add(f"{file.name}, line {number}", "image in two splits", f"{line.strip()} stays in {kept}")
    return listed
