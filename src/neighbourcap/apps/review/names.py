"""Edits to the taught names. Each gives the name as it was and as it is, so that it can be taken back."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...errors import SettingError
from ...memory.names.stored import Name
from ...teaching import names as teaching
from ...teaching.name_edits import find_name
from ..teacher import Teacher

Edit = tuple[Name | None, Name | None]


class Names:
    def __init__(self, teacher: Teacher) -> None:
        self._teacher = teacher

    def all(self) -> Sequence[Name]:
        memory = self._teacher.pipe.reader.memory
        return () if memory is None else memory.names

    def teach(self, text: str, photos: Sequence[Path] = (), not_photos: Sequence[Path] = (), kind: str = "") -> Edit:
        teacher = self._teacher
        teacher.check_folder()
        old = find_name(self.all(), text)
        teaching.add_name(
            teacher.folder, text, photos, kind=kind.strip() or None, not_photos=not_photos, model=teacher.pipe
        )
        teacher.refresh()
        return old, self._known(text)

    def change(self, text: str, new_text: str, kind: str) -> Edit:
        old, reader = self._known(text), self._teacher.pipe.reader
        return self.swap(old, teaching.changed_name(old, reader, new_text, None if kind.strip() == old.kind else kind))

    def forget_example(self, text: str, digest: str) -> Edit:
        old = self._known(text)
        photos, others = (tuple(p for p in group if p.digest != digest) for group in (old.photos, old.not_photos))
        if not photos:
            return self.swap(old, None)
        new = replace(old, photos=photos, not_photos=others)
        return self.swap(old, teaching.changed_name(new, self._teacher.pipe.reader))

    def remove(self, text: str) -> Edit:
        return self.swap(self._known(text), None)

    def swap(self, old: Name | None, new: Name | None) -> Edit:
        self._teacher.swap_name(old, new)
        return old, new

    def _known(self, text: str) -> Name:
        if (name := find_name(self.all(), text)) is None:
            raise SettingError(f"{text} isn't a taught name.")
        return name


@contextmanager
def teaching_warnings() -> Iterator[list[str]]:
    """What `add_name` would only print in the terminal."""
    warnings: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        warnings.append(record.getMessage())
        return False

    teaching.logger.addFilter(collect)
    try:
        yield warnings
    finally:
        teaching.logger.removeFilter(collect)
