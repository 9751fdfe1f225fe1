"""What readers produce, and the list of what was wrong with it."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...errors import DataError
from .values import storable

logger = logging.getLogger(__name__)

PROBLEMS_LOGGED = 20


class PassedOverError(DataError):
    """A file that isn't read without the user's help. In a folder with other captions, that is no refusal."""


@dataclass(slots=True)
class Record:
    """One statement of an annotation file, as it is written. Records that name the same image are merged."""

    image: str  # its name or path
    captions: Sequence[object] | None  # None where the layout has none on purpose, as for a test server
    place: str  # for messages: "captions.csv, line 7"
    image_id: str | None = None  # the layout's own id, if it has one
    split: str | None = None
    group: str | None = None
    content: Any = None  # the image file's bytes (any buffer), where the source embeds them


class ImageList(list[Record]):
    """The records of a file that lists images without captions, and so doesn't displace the captions beside them."""


@dataclass(slots=True)
class Source:
    """The records of one file or table."""

    name: str
    records: Iterable[Record]
    folder: Path  # where its relative paths start
    split: str | None = None


@dataclass(slots=True, eq=False)
class Entry:
    """One image with all of its captions."""

    name: str  # the path on disk or else as written, with forward slashes and composed accents
    place: str
    source: str
    image_id: str = ""
    captions: list[str] = field(default_factory=list)
    needs_captions: bool = True
    split: str | None = None
    group: str | None = None
    path: str | None = None
    content: Any = None
    digest: str | None = None
    features: str | None = None
    fault: tuple[str, str] | None = None  # why there is no image: a kind of problem, and its message

    @property
    def identity(self) -> tuple[object, ...]:
        return self.image_id, self.path or self.name, self.digest

    @property
    def file_name(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return self.file_name.rsplit(".", 1)[0]


class Problems:
    """Everything that was skipped or looks wrong. When strict, the first one is a refusal."""

    def __init__(self, strict: bool = False) -> None:
        self.strict = strict
        self.found: list[tuple[str, str, str]] = []

    def add(self, place: str, kind: str, detail: str) -> None:
        self.found.append((place, kind, detail))
        if self.strict:
            raise DataError(f"{self.messages[0]} (refused because of --strict)")

    @property
    def messages(self) -> list[str]:
        return [storable(": ".join(problem)) for problem in self.found]

    def log(self) -> None:
        for message in self.messages[:PROBLEMS_LOGGED]:
            logger.warning("%s", message)
        if counts := Counter(kind for _, kind, _ in self.found):
            summary = ", ".join(f"{kind}: {count}" for kind, count in counts.most_common())
            logger.warning("Skipped or doubtful data (%s). `neighbourcap inspect` lists it all.", summary)
