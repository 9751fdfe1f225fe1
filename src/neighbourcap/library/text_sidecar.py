"""`photo.txt` or `photo.caption`, as tools for labelling training data keep them."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..photos.metadata.fields import DESCRIPTION, SUBJECT
from ..photos.metadata.text_marks import joined, mark_path, marked_texts, next_mark_path
from ..photos.metadata.texts import Texts
from .replacing import ChangedMeanwhileError, Replacement, Version, share_like, version_of

_NOT_UTF8 = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class TextSidecar:
    path: Path
    stray_mark: Path | None = field(default=None, compare=False)  # which stayed behind when the file was moved

    def read(self, version: Version) -> Texts:
        stored = self.path.read_bytes().decode(errors="surrogateescape") if version else None
        return marked_texts(self.path, stored, self.stray_mark)

    def write(self, old: Texts, new: Texts, replacement: Replacement) -> Texts:
        mark, keywords = mark_path(self.path), new.lists.get(SUBJECT, ())
        text, was = joined(new.fields.get(DESCRIPTION, ""), keywords), old.fields.get(DESCRIPTION, "")
        is_added_to = new.mark and new.own_words and (keywords or new.is_unedited)
        if is_added_to and _NOT_UTF8.search(text + was):
            raise ValueError("it isn't UTF-8, so adding to it would garble it. Save it as UTF-8")
        if DESCRIPTION not in new.fields and not keywords:
            replacement.remove()
        elif new.mark or (new.fields, new.lists) != (old.fields, old.lists):
            with replacement.copy() as partial:
                partial.write_bytes(content := text.encode(errors="surrogateescape"))
                if partial.read_bytes() != content:
                    raise ValueError("the disk didn't keep what was written")
                if new.mark and not replacement.dry_run:
                    model = self.path if replacement.version else replacement.model
                    if old.mark and (self.stray_mark or next_mark_path(mark).exists()):  # that is the one that counts
                        store_hidden(mark, old.mark.dumps(), model)
                    store_hidden(next_mark_path(mark), new.mark.dumps(), model)
        if not replacement.dry_run:
            self._settle(mark, keeps_mark=bool(new.mark))
        return new

    def _settle(self, mark: Path, keeps_mark: bool) -> None:
        if keeps_mark:
            with suppress(FileNotFoundError):  # another job was quicker
                next_mark_path(mark).replace(mark)
        for each in filter(None, [self.stray_mark, None if keeps_mark else mark]):
            each.unlink(missing_ok=True)
            next_mark_path(each).unlink(missing_ok=True)


def store_hidden(path: Path, text: str, model: Path) -> None:
    """Write a file of ours into the hidden folder, which is open to the same people as the folder around it."""
    with suppress(FileExistsError):
        path.parent.mkdir()
        share_like(path.parent.parent, path.parent)
    with suppress(ChangedMeanwhileError), Replacement(path, version_of(path), model).copy() as partial:
        partial.write_text(text, encoding="utf-8")
