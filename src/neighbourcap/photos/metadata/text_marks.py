"""A text file has no room for a mark, so its mark is a file in a hidden folder beside it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .fields import DESCRIPTION, SUBJECT
from .mark import Mark
from .texts import Texts

MARKS_FOLDER = ".neighbourcap"


def mark_path(text_file: Path) -> Path:
    return text_file.parent / MARKS_FOLDER / f"{text_file.name}.json"


def next_mark_path(mark: Path) -> Path:
    """It is written before the text is, and renamed after it."""
    return mark.with_suffix(".next")


def on_first_line(text: str, addition: str, gap: str = " ") -> str:
    """Training tools read a text file's first line, or take each line for a caption of its own."""
    first = text.partition("\n")[0].rstrip()
    return f"{first}{gap if first and addition else ''}{addition}{text.removeprefix(first)}"


def joined(caption: str, keywords: Sequence[str]) -> str:
    is_sentence = caption.partition("\n")[0].rstrip().endswith((".", "!", "?", ","))
    return on_first_line(caption, ", ".join(keywords), " " if is_sentence else ", ")


def marked_texts(text_file: Path, stored: str | None, mark: Path | None = None) -> Texts:
    """`stored` is the file's content, if there is such a file. `mark` is for one that isn't in its usual place."""
    mark = mark or mark_path(text_file)
    following, current = (_split(stored, path) for path in (next_mark_path(mark), mark))
    is_stored = following.mark and set(following.mark.keywords) <= set(following.keywords)
    if is_stored and following.mark and (DESCRIPTION not in following.mark.wrote or following.is_ours(DESCRIPTION)):
        return following
    if current.mark and not (current.caption or current.keywords):  # deleting the file asks for all of it afresh
        return replace(current, mark=replace(current.mark, keywords=(), lists=(), keywords_origin=None))
    return current


def _split(stored: str | None, mark_file: Path) -> Texts:
    """Our keywords count as such while they are where we left them."""
    content, tail = b"", tuple[str, ...]()
    with suppress(OSError, ValueError, TypeError, AttributeError):
        found = json.loads(content := mark_file.read_bytes())
        tail = tuple(map(str, found.get("tail") or found.get("keywords") or ()))  # "tail" is format 1's
    caption = _without_keywords(stored, tail) if stored and tail else None
    if caption is None:
        fields, lists = {} if stored is None else {DESCRIPTION: stored}, {}
    else:
        fields, lists = {DESCRIPTION: caption} if caption.strip() else {}, {SUBJECT: tail}
    return Texts(fields, lists, Mark.loads(content, fields, lists))


def _without_keywords(text: str, keywords: Sequence[str]) -> str | None:
    words = ", ".join(keywords)
    for line in (text.partition("\n")[0].rstrip(), text.rstrip()):  # format 1 put them on the last line
        if line == words or line.endswith(f" {words}"):
            start, rest = line.removesuffix(words), text.removeprefix(line)
            exact = (start[:-cut] + rest for cut in (2, 1))
            return next((each for each in exact if joined(each, keywords) == text), start.rstrip() + rest)
    return None
