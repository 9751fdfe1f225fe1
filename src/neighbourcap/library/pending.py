"""The inputs that still need a caption, read and prepared one by one."""

import logging
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from tqdm import tqdm

from ..data.coco_ids import coco_id
from ..errors import DataError, ImageError, SettingError
from .drive_watch import DriveWatch
from .inputs import Input, count_photos, find_inputs, place_of
from .output import Output
from .seen import Seen

logger = logging.getLogger(__name__)


class Captioner(Protocol):
    """What the job needs of a pipeline."""

    @property
    def takes_photos(self) -> bool: ...
    def prepare(self, photo_or_regions: Any, /) -> Any: ...
    def fingerprints(self) -> Mapping[str, str]: ...
    def __call__(self, inputs: list[Any], /) -> Any: ...


@dataclass
class Counts:
    captioned: int = 0
    already_done: int = 0
    skipped: int = 0


class PendingInputs:
    """Skips and counts what is bad or done, and stops when a drive is gone."""

    def __init__(self, captioner: Captioner, roots: list[Path], output: Output | None, seen: Seen, strict: bool):
        self.counts = Counts()
        self._captioner, self._roots, self._output, self._seen, self._strict = captioner, roots, output, seen, strict
        self._drives = DriveWatch(roots)

    def ready_inputs(self) -> Generator[tuple[Input, Any]]:
        takes_photos = self._captioner.takes_photos
        items = (
            item
            for root in self._roots
            for item in find_inputs(root, takes_photos=takes_photos, on_error=self._skip_folder)
        )
        # Counting the rows of region files would mean reading gigabytes twice.
        total = count_photos(self._roots) if takes_photos else None
        with tqdm(items, total=total, desc="Captioning", unit="image", delay=2, leave=False, disable=None) as progress:
            for item in progress:
                try:
                    if self._is_wanted(item):
                        yield item, self._prepared(item)
                except ImageError as error:
                    self._skip(item.file, error)
        self._drives.check_all()

    def _is_wanted(self, item: Input) -> bool:
        if not self._seen.add(f"path {place_of(item.path)}"):
            return False
        if self._output is None:
            return True
        if self._output.is_keyed_by_id and not self._seen.add(f"id {coco_id(item.image_id)}"):
            raise ImageError(
                f"{item.path} has the id {item.image_id!r} of an earlier file, and COCO results hold one caption "
                "per id. Write .jsonl or .csv to keep both."
            )
        is_done = self._output.holds(item)
        self.counts.already_done += is_done
        return not is_done

    def _prepared(self, item: Input) -> Any:
        content = item.read()
        self._drives.note_success(item.file)
        try:
            return self._captioner.prepare(content)
        except ImageError as error:
            raise ImageError(f"Couldn't caption {item.path}: {error}") from None
        except SettingError as error:
            raise SettingError(f"Couldn't caption {item.path}: {error}") from error

    def _skip_folder(self, folder: Path, cause: OSError) -> None:
        error = DataError(f"Couldn't list the folder {folder}: {cause.strerror}.")
        error.__cause__ = cause
        self._skip(folder, error)

    def _skip(self, file: Path, error: DataError) -> None:
        self._drives.note_failure(file, error.__cause__)
        if self._strict:
            raise error
        self.counts.skipped += 1
        with tqdm.external_write_mode():
            logger.warning("Skipped. %s", error)
