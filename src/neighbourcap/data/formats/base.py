"""The registry of annotation formats."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ...registry import Registry
from ..annotations.files import AnnotationFile
from ..annotations.records import Record

Reader = Callable[[AnnotationFile], Iterable[Record] | None]


@dataclass(frozen=True)
class Format:
    read: Reader
    suffixes: tuple[str, ...]
    generic: bool


FORMATS: Registry[Format] = Registry("annotation format")


def register_format(name: str, *, suffixes: Sequence[str], generic: bool = False) -> Callable[[Reader], Reader]:
    """Register a function that returns a file's records, or None if the file isn't in its format.

    Args:
        name: The format's name.
        suffixes: The endings of the files to offer it, such as `[".xml"]`.
        generic: Whether it reads any table, and so is asked after the formats that know one layout.
    """

    def register(read: Reader) -> Reader:
        FORMATS.register(name)(Format(read, tuple(suffix.lower() for suffix in suffixes), generic))
        return read

    return register


def readable_suffixes() -> tuple[str, ...]:
    return tuple({suffix for name in FORMATS for suffix in FORMATS[name].suffixes})


def read_file(file: AnnotationFile, any_suffix: bool = False) -> Iterable[Record] | None:
    """Ask each format in turn. With `any_suffix`, those for other endings are asked too, last."""
    formats = sorted((FORMATS[name] for name in FORMATS), key=lambda format: format.generic)
    fitting = [format for format in formats if file.path.name.lower().endswith(format.suffixes)]
    for format in fitting + [format for format in formats if any_suffix and format not in fitting]:
        if (records := format.read(file)) is not None:
            return records
    return None
