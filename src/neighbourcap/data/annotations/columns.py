"""Which columns of a table hold the images, the captions, the split and the group."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...errors import DataError
from .options import DataOptions
from .values import SPLIT_WORDS, as_text, caption_values, is_image_name, is_url, plain_name

logger = logging.getLogger(__name__)

IMAGE_NAME = re.compile(
    r"(image|img|photo|picture)(file)?(name|path|id|url)?s?|file(name|path)?|path|url|cocoid|id|jpg"
)
CAPTION_NAME = re.compile(r"(image)?(caption|text|description|sentence|comment|alt|alttext|raw|reference|txt)s?\d*")
SPLIT_NAMES = ("split", "set", "subset", "partition")


class UnclearColumnsError(DataError):
    """A table whose columns only the user can settle."""


@dataclass
class Columns:
    """Positions in a row."""

    image: int
    captions: list[int]
    split: int | None
    group: int | None
    image_id: int | None
    file_name: int | None


def holds_image(value: object) -> bool:
    """Whether a cell is an image itself, as `datasets` stores one, rather than a name."""
    return isinstance(value, bytes) or (isinstance(value, dict) and ("bytes" in value or "path" in value))


class ColumnFinder:
    """Chooses by the user's flags, else by the header and the first rows."""

    def __init__(self, table: str, header: Sequence[object], sample: Sequence[Sequence[object]]) -> None:
        self.table = table
        self.header = [as_text(name) for name in header]
        self.names = [plain_name(name) for name in header]
        self.values = [
            [row[column] for row in sample if column < len(row) and row[column] not in (None, "")]
            for column in range(len(header))
        ]

    def find(self, options: DataOptions, guess: bool) -> Columns:
        image = self._asked(options.image_column, "--image_column")[0] if options.image_column else self._image()
        split = self._first(SPLIT_NAMES[:1])
        if split is None:
            split = self._split_by_other_name()
        captions = self._asked_captions(options.caption_column) or self._captions({image, split}, guess)
        group = self._asked(options.group_column, "--group_column")[0] if options.group_column else None
        return Columns(
            image, captions, split, group, self._first(("cocoid", "imageid")), self._first(("filename", "imagename"))
        )

    def _split_by_other_name(self) -> int | None:
        column = self._first(SPLIT_NAMES)
        is_split = column is not None and all(plain_name(value) in SPLIT_WORDS for value in self.values[column])
        return column if is_split else None

    def _first(self, names: Sequence[str]) -> int | None:
        return next((self.names.index(name) for name in names if name in self.names), None)

    def _unclear(self, cause: str, columns: Sequence[int], flag: str) -> UnclearColumnsError:
        listed = ", ".join(repr(self.header[column]) for column in columns[:30] if self.header[column])
        return UnclearColumnsError(f"{self.table}: {cause}. Choose among {listed} with {flag}.")

    def _asked(self, name: str, flag: str) -> list[int]:
        columns = [column for column, written in enumerate(self.header) if written == name]
        columns = columns or [column for column, plain in enumerate(self.names) if plain and plain == plain_name(name)]
        if not columns:
            raise self._unclear(f"there is no column {name!r}", range(len(self.header)), flag)
        return columns

    def _asked_captions(self, asked: str | Sequence[str] | None) -> list[int]:
        names = [asked] if isinstance(asked, str) else asked or []
        names = [part for name in names for part in ([name] if name in self.header else name.split(","))]
        return list(dict.fromkeys(column for name in names for column in self._asked(name, "--caption_column")))

    def _image(self) -> int:
        def mostly(column: int, test: Callable[[object], bool]) -> bool:
            return 2 * sum(map(test, self.values[column])) >= max(len(self.values[column]), 1)

        columns = [column for column, name in enumerate(self.names) if not CAPTION_NAME.fullmatch(name)]
        named = [column for column in columns if IMAGE_NAME.fullmatch(self.names[column])]
        files = [column for column in columns if mostly(column, is_image_name)]
        candidates = (
            [column for column in columns if mostly(column, holds_image)]
            or [column for column in files if not mostly(column, lambda value: is_url(as_text(value)))]
            or files
            or [column for column in named if self.names[column] != "id"]
            or named
        )
        if not candidates:
            raise self._unclear("no column looks like the images", range(len(self.header)), "--image_column")
        # A file's name beside its path is one image, and the path says more.
        if len({tuple(map(_file_name, self.values[column])) for column in candidates}) > 1:
            candidates = [column for column in candidates if column in named] or candidates
            if len(candidates) > 1:
                raise self._unclear("several columns could be the images", candidates, "--image_column")
        return max(candidates, key=lambda column: sum(len(v) for v in self.values[column] if isinstance(v, str)))

    def _captions(self, taken: set[int | None], guess: bool) -> list[int]:
        free = [column for column in range(len(self.names)) if column not in taken]
        texts = [column for column in free if any(map(_has_words, self.values[column]))]
        families: dict[str, list[int]] = {}  # caption_1 and caption_2 are one family
        for column in free:
            if match := CAPTION_NAME.fullmatch(self.names[column]):
                families.setdefault(match[2], []).append(column)
        if "caption" in families:
            return families["caption"]
        rivals = [column for column in texts if "caption" in self.names[column]]
        if len(families) == 1 and not rivals:
            return families.popitem()[1]
        candidates = sorted(rivals + [column for family in families.values() for column in family])
        if not candidates and guess:
            candidates = [column for column in texts if not IMAGE_NAME.fullmatch(self.names[column])]
        stems = {self.names[column].rstrip("0123456789") or column for column in candidates}
        if len(stems) == 1:
            logger.info("%s: captions are read from %s.", self.table, [self.header[column] for column in candidates])
            return candidates
        cause = "several columns could be the captions" if candidates else "no column looks like the captions"
        raise self._unclear(cause, candidates or range(len(self.header)), "--caption_column")


def _file_name(value: object) -> object:
    return re.split(r"[/\\]", value)[-1] if isinstance(value, str) else id(value)


def _has_words(value: object) -> bool:
    return any(
        isinstance(text, str) and any(map(str.isalpha, text)) and not is_image_name(text)
        for text in caption_values(value)
    )
