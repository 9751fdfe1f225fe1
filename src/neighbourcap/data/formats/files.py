"""An annotation file, as text, lines or JSON, and the formats that are asked to read it."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

import chardet

from ...errors import DataError
from ...registry import Registry
from ..options import DataOptions
from .json_stream import MAX_JSON_DEPTH, PIECE_CHARACTERS, outline
from .records import PassedOverError, Problems, Record

HEAD_BYTES = 65536
STREAMED_FROM_BYTES = 16 * 2**20
# Those of Windows. Given all that it knows, chardet takes short Western text for rare ones.
CODE_PAGES = ["cp874", "cp932", "gb18030", "cp949", "big5", *(f"cp{page}" for page in range(1250, 1258))]


@dataclass
class AnnotationFile:
    """A file that may hold annotations."""

    path: Path
    name: str  # for messages: relative to the data's folder
    options: DataOptions
    problems: Problems  # takes whatever a reader has to skip
    guess_columns: bool = True  # whether a column with an unfamiliar name may be taken for the captions

    @cached_property
    def head(self) -> str:
        """The start of the text, for telling layouts apart without reading a large file."""
        with self.path.open("rb") as stream:
            start = stream.read(HEAD_BYTES)
        return _plain_lines(start.decode(self.options.encoding or json.detect_encoding(start), errors="replace"))

    @cached_property
    def text(self) -> str:
        """The whole text, with every line ending in a line feed."""
        content = self.path.read_bytes()
        encoding = self.options.encoding or json.detect_encoding(content)
        try:
            return _plain_lines(content.decode(encoding))
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            place, advice = f"{self.name}, line {line}", "Name the file's encoding with --encoding"
            if self.options.encoding or encoding != "utf-8":
                raise DataError(f"{place}: this isn't valid {encoding}. {advice}.") from error
        found = chardet.detect(content, max_bytes=len(content), include_encodings=CODE_PAGES, compat_names=False)
        code_page = found["encoding"] or "cp1252"
        self.problems.add(place, "guessed encoding", f"this isn't Unicode, and is read as {code_page}. {advice}")
        return _plain_lines(content.decode(code_page, errors="replace"))

    @cached_property
    def _streamed_as(self) -> str | None:
        """The encoding of a large file, if all of it is valid in that. Any other file is read whole, by `text`."""
        if self.path.stat().st_size < STREAMED_FROM_BYTES:
            return None
        with self.path.open("rb") as start:
            encoding = self.options.encoding or json.detect_encoding(start.read(4))
        with suppress(UnicodeError), self.path.open(encoding=encoding) as stream:
            while stream.read(PIECE_CHARACTERS):
                pass
            return encoding
        return None

    def open_text(self) -> TextIO:
        """As `text`, but a large file stays on disk."""
        if self._streamed_as is None:
            return io.StringIO(self.text)
        stream = self.path.open(encoding=self._streamed_as)
        if stream.read(1) != "\ufeff":
            stream.seek(0)
        return stream

    @cached_property
    def streamed_json(self) -> Any:
        """As `json`, but in a large file the outermost lists are each a `StreamedList`."""
        is_large = self.head.lstrip().startswith(("{", "[")) and self._streamed_as
        return (is_large and outline(self.open_text)) or self.json

    @cached_property
    def json(self) -> Any:
        """The text as one JSON value; None for JSON Lines, and for a file that isn't meant to be JSON."""
        is_json = self.path.suffix.lower() == ".json"
        if not is_json and not self.head.lstrip().startswith(("{", "[")):
            return None
        if self._streamed_as and _has_several_values(self.head, self.name):
            return None
        try:
            document = parse_json(self.text, self.name)
        except json.JSONDecodeError as error:
            if error.msg == "Extra data" or not is_json:
                return None
            place = f"{self.name}, line {error.lineno}, column {error.colno}"
            signs = ("caption", "annotations", "sentences", ".jpg", ".jpeg", ".png", ".webp")
            kind = DataError if any(sign in self.head.lower() for sign in signs) else PassedOverError
            raise kind(f"{place}: the JSON is invalid or cut off ({error.msg}).") from error
        del self.text  # it can be gigabytes
        return document

    def lines(self) -> Iterator[tuple[str, str]]:
        """The place and text of each line that isn't blank."""
        with self.open_text() as stream:
            numbered = enumerate(map(str.strip, stream), 1)
            yield from ((f"{self.name}, line {number}", line) for number, line in numbered if line)


def _has_several_values(text: str, place: str) -> bool:
    try:
        parse_json(text, place)
    except json.JSONDecodeError as error:
        return error.msg == "Extra data"
    return False


def _plain_lines(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def without_tokens(value: Any) -> Any:
    """Karpathy's token lists repeat `raw`, and would be most of the memory that a file takes."""
    if type(value) is dict and "raw" in value:
        value.pop("tokens", None)
    return value


def parse_json(text: str, place: str) -> Any:
    """`json.loads`, but refusing deep nesting, and repeated keys, of which it would keep only the last."""

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        value = dict(pairs)
        for key, item in pairs if len(value) < len(pairs) else ():
            if value[key] is not item and value[key] != item:
                raise DataError(f"{place}: the key {key!r} has two values in one object. Put them in a list.")
        return without_tokens(value)

    too_deep = DataError(f"{place}: the JSON is nested more than {MAX_JSON_DEPTH} levels deep.")
    try:
        document = json.loads(text, object_pairs_hook=build_object, strict=False)
    except RecursionError:
        raise too_deep from None
    except (json.JSONDecodeError, DataError):
        raise
    except ValueError as error:
        raise DataError(f"{place}: the JSON holds a number that is too long.") from error
    may_be_deep = text.count("{") + text.count("[") > MAX_JSON_DEPTH
    level = [document] if may_be_deep and isinstance(document, dict | list) else []
    for _ in range(MAX_JSON_DEPTH):
        children = (child for node in level for child in (node.values() if type(node) is dict else node))
        if not (level := [child for child in children if type(child) in (dict, list)]):
            return document
    raise too_deep


Reader = Callable[[AnnotationFile], Iterable[Record] | None]
FORMATS: Registry[tuple[Reader, tuple[str, ...], bool]] = Registry("annotation format")


def register_format(name: str, *, suffixes: Sequence[str], generic: bool = False) -> Callable[[Reader], Reader]:
    """Register a function that returns a file's records, or None if the file isn't in its format.

    Args:
        name: The format's name.
        suffixes: The endings of the files to offer it, such as `[".xml"]`.
        generic: Whether it reads any table, and so is asked after the formats that know one layout.
    """

    def register(read: Reader) -> Reader:
        FORMATS.register(name)((read, tuple(suffix.lower() for suffix in suffixes), generic))
        return read

    return register


def readable_suffixes() -> tuple[str, ...]:
    return tuple({suffix for name in FORMATS for suffix in FORMATS[name][1]})


def read_file(file: AnnotationFile, any_suffix: bool = False) -> Iterable[Record] | None:
    """Ask each format in turn. With `any_suffix`, those for other endings are asked too, last."""
    formats = (FORMATS[name] for name in FORMATS)
    ranked = [(not file.path.name.lower().endswith(suffixes), generic, read) for read, suffixes, generic in formats]
    # Only a file that turns out to hold captions has problems worth reporting.
    problems, file.problems = file.problems, Problems()
    for misfit, _, read in sorted(ranked, key=lambda rank: rank[:2]):
        if (any_suffix or not misfit) and (records := read(file)) is not None:
            for problem in file.problems.found:
                problems.add(*problem)
            file.problems = problems
            return records
    return None
