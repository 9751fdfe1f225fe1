"""An annotation file as the formats see it: decoded and parsed at most once."""

import json
import logging
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ...errors import DataError
from .options import DataOptions
from .records import Problems

logger = logging.getLogger(__name__)

MAX_JSON_DEPTH = 100
HEAD_BYTES = 65536
# Bytes that it leaves undefined, UTF-8's accents and quotes (a damaged file), and whole words of another script.
_NOT_WINDOWS_1252 = re.compile(rb"[\x81\x8d\x8f\x90\x9d]|[\xc2\xc3][\x80-\xbf]|\xe2\x80|[\xa1-\xff]{8}")


class InvalidJsonError(DataError):
    """A .json file that can't be parsed."""


@dataclass
class AnnotationFile:
    """A file that may hold annotations.

    Attributes:
        path: Its absolute path.
        name: Its name in messages, relative to the data's folder.
        options: What the user asked for.
        problems: Takes whatever a reader has to skip.
        guess_columns: Whether a column with an unfamiliar name may be taken for the captions.
    """

    path: Path
    name: str
    options: DataOptions
    problems: Problems
    guess_columns: bool = True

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
            if encoding == "utf-8" and not self.options.encoding and not _NOT_WINDOWS_1252.search(content):
                logger.warning("%s isn't UTF-8 and is read as Windows-1252; --encoding changes that.", self.name)
                return _plain_lines(content.decode("cp1252"))
            line = content.count(b"\n", 0, error.start) + 1
            raise DataError(
                f"{self.name}, line {line}: this isn't valid {encoding}. Name the file's encoding with --encoding."
            ) from error

    @cached_property
    def json(self) -> Any:
        """The text as one JSON value; None for JSON Lines, and for a file that isn't meant to be JSON."""
        is_json = self.path.suffix.lower() == ".json"
        if not is_json and not self.head.lstrip().startswith(("{", "[")):
            return None
        try:
            return parse_json(self.text, self.name)
        except json.JSONDecodeError as error:
            if error.msg == "Extra data" or not is_json:
                return None
            place = f"{self.name}, line {error.lineno}, column {error.colno}"
            raise InvalidJsonError(f"{place}: the JSON is invalid or cut off ({error.msg}).") from error


def _plain_lines(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str, place: str) -> Any:
    """`json.loads`, but refusing deep nesting, and repeated keys, of which it would keep only the last."""

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        value = dict(pairs)
        if len(value) < len(pairs):
            for key, item in pairs:
                if value[key] is not item and value[key] != item:
                    raise DataError(f"{place}: the key {key!r} has two values in one object. Put them in a list.")
        # Karpathy's token lists repeat `raw`, and would be most of the memory that a large file takes.
        if "raw" in value:
            value.pop("tokens", None)
        return value

    too_deep = DataError(f"{place}: the JSON is nested more than {MAX_JSON_DEPTH} levels deep.")
    try:
        document = json.loads(text, object_pairs_hook=build_object, strict=False)
    except RecursionError:
        raise too_deep from None
    except (json.JSONDecodeError, DataError):
        raise
    except ValueError as error:
        raise DataError(f"{place}: the JSON holds a number that is too long.") from error
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(MAX_JSON_DEPTH):
        children = (child for node in level for child in (node.values() if type(node) is dict else node))
        if not (level := [child for child in children if type(child) in (dict, list)]):
            return document
    raise too_deep
