"""One photo on disk, or one image's regions in a file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import ImageError
from .metadata.labels import people_in
from .metadata.people import NOBODY, People


@dataclass(frozen=True)
class Input:
    path: str  # as it is shown; a row of a TSV file is `file.tsv#id`
    image_id: str
    file: Path
    locator: str | None = None  # of its regions
    companions: tuple[Path, ...] = ()  # other files of the same photo, such as the RAW beside its JPEG
    picture: str | None = field(default=None, compare=False)  # its `picture_digest`, once it has been read
    people: People | None = field(default=None, compare=False)  # likewise, who was tagged in it then

    @property
    def files(self) -> list[Path]:
        return [self.file, *self.companions]

    def tagged(self) -> People:
        return self.people or (NOBODY if self.locator else people_in(self.files))


OnUnreadable = Callable[[Input, ImageError], None]
