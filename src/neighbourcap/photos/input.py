"""One photo on disk, or one image's regions in a file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import ImageError


@dataclass(frozen=True)
class Input:
    path: str  # as it is shown; a row of a TSV file is `file.tsv#id`
    image_id: str
    file: Path
    locator: str | None = None  # of its regions
    companions: tuple[Path, ...] = ()  # other files of the same photo, such as the RAW beside its JPEG
    picture: str | None = field(default=None, compare=False)  # its `picture_digest`, once it has been read


OnUnreadable = Callable[[Input, ImageError], None]
