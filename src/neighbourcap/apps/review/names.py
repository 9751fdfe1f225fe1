"""Edits to the taught names. Each gives the names as they were and as they are, so that it can be taken back."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ...errors import SettingError
from ...memory.names.stored import Name
from ...models.images import PreparedImage
from ...teaching import names as teaching
from ...teaching.name_edits import find_name
from ..teacher import Teacher
from .undos import BehindError

Swap = tuple[Name | None, Name | None]
Images = Sequence[PreparedImage]


class Names:
    def __init__(self, teacher: Teacher) -> None:
        self._teacher = teacher

    def __getitem__(self, text: str) -> Name:
        if (name := find_name(self.all(), text)) is None:
            raise SettingError(f"{text} isn't a taught name any more.")
        return name

    def all(self) -> Sequence[Name]:
        memory = self._teacher.pipe.reader.memory
        return () if memory is None else memory.names

    def teach(self, text: str, photos: Images = (), not_photos: Images = (), kind: str = "") -> None:
        teacher = self._teacher
        teacher.check_folder()
        teaching.add_name(
            teacher.folder, text, photos, kind=kind.strip() or None, not_photos=not_photos, model=teacher.pipe
        )
        teacher.refresh()

    def swaps_since(self, before: Sequence[Name]) -> list[Swap]:
        """A photo that one name gains may be taken from another."""
        pairs = ((find_name(before, name.text), name) for name in self.all())
        return [(old, new) for old, new in pairs if old is None or old.stem != new.stem]

    def changed(self, name: Name, text: str, kind: str) -> Name:
        new_kind = None if kind.strip() == (name.kind or "") else kind
        return teaching.changed_name(name, self._teacher.pipe.reader, text, new_kind)

    def without_example(self, name: Name, digest: str) -> Name | None:
        photos, others = (tuple(p for p in group if p.digest != digest) for group in (name.photos, name.not_photos))
        rest = replace(name, photos=photos, not_photos=others)
        return teaching.changed_name(rest, self._teacher.pipe.reader) if photos else None

    def swap(self, swaps: Sequence[Swap]) -> None:
        for old, new in swaps:
            text = next(name.text for name in (old, new) if name)
            if _essence(find_name(self.all(), text)) != _essence(old):
                raise BehindError(f"{text} has changed since, and is left as it is.")
        for old, new in swaps:
            self._teacher.swap_name(old, new)


def _essence(name: Name | None) -> object:
    return name and (name.text, name.kind, *({p.digest for p in group} for group in (name.photos, name.not_photos)))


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
