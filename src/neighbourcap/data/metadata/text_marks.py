"""A text file has no room for a mark, so its mark is a file in a hidden folder beside it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .texts import SUBJECT, Mark, Texts, text_digest

MARKS_FOLDER = ".neighbourcap"


def mark_paths(text_file: Path) -> tuple[Path, Path]:
    """The mark, and the next one, which is written before the text is and renamed after it."""
    mark = text_file.parent / MARKS_FOLDER / text_file.name
    return mark.with_name(f"{mark.name}.json"), mark.with_name(f"{mark.name}.next")


def joined(caption: str, keywords: Sequence[str]) -> str:
    """The keywords follow the caption on its line, as training tools expect."""
    return f"{caption} {', '.join(keywords)}".strip()


def marked_texts(text_file: Path, text: str) -> Texts:
    """Splits the keywords off only where nothing was edited."""
    text = text.strip()
    current, following = map(_read, mark_paths(text_file))
    for mark in filter(None, (following, current)):
        caption = text.removesuffix(", ".join(mark.tail)).strip()
        if text_digest(caption) == mark.digest and joined(caption, mark.tail) == text:
            return Texts(caption, {SUBJECT: mark.tail} if mark.tail else {}, mark)
    return Texts(text, mark=current and replace(current, digest="", keywords=None, tail=()))


def _read(path: Path) -> Mark | None:
    with suppress(OSError):
        return Mark.loads(path.read_bytes())
    return None
