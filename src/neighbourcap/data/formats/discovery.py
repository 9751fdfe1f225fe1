"""Which files of a folder are annotations."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...errors import DataError, MissingExtraError
from ..options import DataOptions
from .files import AnnotationFile, read_file, readable_suffixes
from .locating import absolute
from .photo_captions import SIDECAR_SUFFIXES, PhotoCaptions, choose_sidecars, files_beside
from .records import ImageList, PassedOverError, Problems, Source
from .values import is_image_name, split_in_name, split_of_folders

logger = logging.getLogger(__name__)

# What COCO and Flickr8k ship beside their captions, some of it very large, and a folder's usual notes.
NOT_CAPTIONS = re.compile(
    r"(instances|person_keypoints|stuff|panoptic)_(train|val)\d+\.json|flickr8k\.lemma\.token\.txt"
    r"|(expert|crowdflower)annotations\.txt|(readme|licen[sc]e)\.txt|dataset_infos?\.json|\d+_stats\.json"
    r"|image_info_unlabeled\d+\.json",
    re.IGNORECASE,
)
_ARCHIVES = (".zip", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar")


@dataclass
class Folder:
    root: Path
    files: list[str]
    options: DataOptions
    problems: Problems

    def open(self, path: str, guess: bool = True) -> AnnotationFile:
        name = Path(path).relative_to(self.root).as_posix()
        return AnnotationFile(Path(path), name, self.options, self.problems, guess)

    def read_one(self, path: Path) -> Iterator[Source]:
        file = self.open(str(path))
        if not file.head.strip():
            raise DataError(f"{path} is empty.")
        if (records := read_file(file, any_suffix=True)) is None:
            raise DataError(f"{path} holds no captions in a known layout. {self._advice()}")
        yield Source(file.name, records, path.parent, split_in_name(path.stem))

    def read_all(self) -> Iterator[Source]:
        """One source at a time, so that only one parsed file is in memory."""
        features = str(absolute(self.options.features)) if self.options.features else None
        images = [path for path in self.files if is_image_name(path)]
        suffixes = readable_suffixes()
        others = [path for path in self.files if path.lower().endswith(suffixes + SIDECAR_SUFFIXES)]
        others = [path for path in others if path != features and not NOT_CAPTIONS.fullmatch(Path(path).name)]
        tables = [path for path in others if path.lower().endswith(suffixes)]
        kinds = {suffix: files_beside(images, others, suffix) for suffix in SIDECAR_SUFFIXES}
        # Beside an annotation file, a text for only a few of the images is a note.
        if 2 * len(kinds[".txt"]) < len(images) and any(not path.lower().endswith(".txt") for path in tables):
            kinds[".txt"] = {}
        if has_texts := bool(kinds[".txt"]):
            # img2dataset repeats each text in a JSON file, and in a table for each numbered folder.
            repeats = {*kinds[".txt"].values(), *files_beside([*kinds[".txt"]], tables, ".json").values()}
            repeats |= {f"{folder}.parquet" for folder in {Path(key).parent for key in images} if folder.name.isdigit()}
            tables = [path for path in tables if path not in repeats]
        shard_tables = {f"{path[:-4]}.parquet" for path in tables if path.endswith(".tar")}  # img2dataset's too
        tables = [path for path in tables if path not in shard_tables]
        unread: dict[str, Exception | None] = dict.fromkeys(tables)
        lists: list[Source] = []
        yield from self._read_tables(unread, lists, guess=False)
        # A table of labels beside the captions isn't one of captions, so unfamiliar columns are a last resort.
        if len(unread) + len(lists) == len(tables) and not has_texts:
            yield from self._read_tables(unread, lists, guess=True)
        yield from lists
        found = len(unread) + len(lists) < len(tables)
        is_merged = any(Path(path).match("meta*.json") for path in tables if path not in unread)  # from them, by kohya
        sidecars = choose_sidecars(kinds) if (has_texts and not is_merged) or not found else {}
        errors = [error for error in unread.values() if error]
        # Where a table was refused, that is what the user needs to hear, whatever the photos hold.
        own = PhotoCaptions(images if sidecars or not (found or lists or errors) else [], sidecars, self.open)
        if not (found or lists or own):
            causes = " ".join(map(str, errors[:5])) or self._advice() + own.hint
            raise errors[0] if len(errors) == 1 else DataError(f"Found no captions in {self.root}. {causes}")
        for suffix in (suffix for suffix in (".caption", ".txt") if kinds[suffix] and not sidecars):
            logger.warning("Passed over %d %s files for the annotation file.", len(kinds[suffix]), suffix)
        for path, reason in unread.items():
            self._report_unread(self.open(path), reason, has_texts)
        if own and self.options.group_column:
            raise DataError("--group_column needs a table; a file beside each image has no columns.")
        if own:
            yield Source("the files beside the images", own.records(), self.root)

    def _read_tables(self, unread: dict[str, Exception | None], lists: list[Source], guess: bool) -> Iterator[Source]:
        """Each file that is read leaves `unread`, and the others get their reason. `lists` takes those of images."""
        for path in list(unread):
            file = self.open(path, guess)
            try:
                records = read_file(file)
            except (PassedOverError, MissingExtraError) as error:
                unread[path], records = error.with_traceback(None), None
            if records is not None:
                del unread[path]
                source = Source(file.name, records, file.path.parent, _split_of(file))
                if isinstance(records, ImageList):
                    lists.append(source)
                else:
                    yield source

    def _report_unread(self, file: AnnotationFile, reason: Exception | None, has_texts: bool) -> None:
        if reason and _split_of(file):
            self.problems.add(file.name, "unread file", str(reason))
        elif reason:
            logger.warning("Not read as captions: %s", reason)
        elif has_texts and file.path.suffix.lower() == ".txt" and not split_in_name(file.path.stem):
            self.problems.add(f"{file.name}, line 1", "missing image", "no image beside it has its name")

    def _advice(self) -> str:
        for file in (self.open(path) for path in self.files if path.lower().endswith(".txt")):
            if is_image_name(file.head.lstrip().partition("\n")[0]):
                command = f"paste {file.name} CAPTIONS.txt > captions.tsv"
                return f"{file.name} only lists images. To pair it line by line with a file of captions, run: {command}"
        archives = [self.open(path).name for path in self.files if path.lower().endswith(_ARCHIVES)]
        return (
            "A table (CSV, JSON, Parquet, xlsx, ...) needs a column of images and one of captions; --image_column and "
            "--caption_column name them. A folder may instead have a .txt, .caption or .xmp file beside each image, "
            "or captions inside the photos."
        ) + "".join(f" An archive such as {name} must be unpacked first." for name in archives[:1])


def _split_of(file: AnnotationFile) -> str | None:
    return split_in_name(file.path.stem) or split_of_folders(file.name)
