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


@dataclass(slots=True)
class Record:
    """One statement of an annotation file. Records that name the same image are merged.

    Attributes:
        image: The image's name or path, as written.
        captions: Its captions, as written. None where the layout has none on purpose, as for a test server.
        place: Where the record stands, for messages: "captions.csv, line 7".
        image_id: The layout's own id, if it has one.
        split: The split's name, as written.
        group: The value of the group column.
        content: The image file's bytes (any buffer), where the source embeds them.
    """

    image: str
    captions: Sequence[object] | None
    place: str
    image_id: str | None = None
    split: str | None = None
    group: str | None = None
    content: Any = None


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
    def file_name(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return self.file_name.rsplit(".", 1)[0]


class Problems:
    """Everything that was skipped or looks wrong. When strict, the first one is a refusal."""

    def __init__(self, strict: bool = False) -> None:
        self.strict = strict
        self.messages: list[str] = []
        self.counts: Counter[str] = Counter()

    def add(self, place: str, kind: str, detail: str) -> None:
        message = storable(f"{place}: {kind}: {detail}")
        if self.strict:
            raise DataError(f"{message} (refused because of --strict)")
        self.messages.append(message)
        self.counts[kind] += 1

    def log(self) -> None:
        for message in self.messages[:PROBLEMS_LOGGED]:
            logger.warning("%s", message)
        if self.messages:
            counts = ", ".join(f"{kind}: {count}" for kind, count in self.counts.most_common())
            logger.warning("Skipped or doubtful data (%s). `neighbourcap inspect` lists it all.", counts)
