"""Single values as people write them: names, paths, ids, splits and captions."""

import ast
import json
import math
import re
import unicodedata
import warnings
from typing import Any

from ...photos.images import IMAGE_SUFFIXES

SPLITS = ("train", "validation", "test")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "restval", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SUFFIXES = tuple(IMAGE_SUFFIXES)
_URL = re.compile(r"(?!file:)[a-z][a-z0-9+.-]+://|data:", re.IGNORECASE)


def as_text(value: object) -> str:
    """A cell as text. Spreadsheets and data frames turn 7 into 7.0, and nothing into NaN."""
    if isinstance(value, str):
        return value.strip().rstrip("\0")  # fixed-width exports pad with NUL
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def storable(text: str) -> str:
    """JSON and file names can hold half of a surrogate pair, which no encoding can store."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def fold(text: str) -> str:
    """The same text for every spelling that Windows or macOS takes for the same file name."""
    return unicodedata.normalize("NFC", text).casefold()


def plain_name(name: object) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", fold(as_text(name)))


def plain_path(path: str) -> str:
    return unicodedata.normalize("NFC", path).replace("\\", "/")


def is_image_name(value: object) -> bool:
    return isinstance(value, str) and value.rstrip().lower().endswith(_SUFFIXES)


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def split_in_name(name: str) -> str | None:
    """The split that a name such as `captions_val2014` or `Flickr_8k.devImages` speaks of."""
    name = unicodedata.normalize("NFKC", name)
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    splits = {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS}
    if splits == {"test", "validation"} and "dev" in words:  # COCO's test-dev
        return "test"
    return splits.pop() if len(splits) == 1 else None


def split_of_folders(path: str) -> str | None:
    """The split of the innermost folder of `path` that is named like `train`, `val2014` or `test_images`."""
    for folder in reversed(path.split("/")[:-1]):
        if split := SPLIT_WORDS.get(re.sub(r"[\W\d_]|images|imgs|photos|data|set|split", "", folder.lower())):
            return split
    return None


def pick(value: Any, path: str) -> Any:
    """A field by its name, or by a path such as `data.text`. In a list, a number is a position and a name means all."""
    if isinstance(value, dict) and path and path in value:
        return value[path]
    step, _, rest = path.partition(".")
    if isinstance(value, list) and re.fullmatch(r"-?[0-9]{1,9}", step):
        item = value[int(step)] if -len(value) <= int(step) < len(value) else None
        return pick(item, rest) if rest else item
    if isinstance(value, list):
        return [found for item in value if (found := pick(item, path)) not in (None, [])]
    return pick(value.get(step), rest) if isinstance(value, dict) and rest else None


def caption_values(value: object) -> list[object]:
    """The captions in one cell: a text, a list, a list that was saved as text, or objects with a text each."""
    if isinstance(value, str):
        return _saved_list(value.strip().removeprefix('{"text":').removesuffix("}").lstrip()) or [value]  # Label Studio
    if isinstance(value, dict):
        for key in ("raw", "caption", "text", "sentence"):
            if key in value:
                return caption_values(value[key])
        if isinstance(value.get("tokens"), list):  # they have lost case and punctuation, so they come last
            return [" ".join(map(as_text, value["tokens"]))]
    if isinstance(value, list):
        return [text for item in value for text in ([item] if isinstance(item, str) else caption_values(item))]
    return [value]


def _saved_list(text: str) -> list[object] | None:
    if not (text.startswith(('["', "['")) and text.endswith(('"]', "']"))):
        return None
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                items = parse(text)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
        if isinstance(items, list) and all(isinstance(item, str) for item in items):
            return items
    return None
