"""`photo.txt` or `photo.caption`, as tools for labelling training data keep them."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from ..data.metadata.text_marks import joined, mark_paths, marked_texts
from ..data.metadata.texts import Texts
from .replacing import Version, replacing


@dataclass(frozen=True)
class TextSidecar:
    path: Path

    def read(self, version: Version) -> Texts:
        content = self.path.read_bytes() if version else b""
        return marked_texts(self.path, content.decode(json.detect_encoding(content), errors="replace"))

    def write(self, old: Texts, new: Texts, version: Version) -> None:
        mark, next_mark = mark_paths(self.path)
        if not (new.caption and new.mark):
            self.path.unlink(missing_ok=True)
            mark.unlink(missing_ok=True)
            return
        tail = tuple(dict.fromkeys([*(new.mark.keywords or ()), *new.keywords]))
        if (new_mark := replace(new.mark, alt_digest="", tail=tail)) == old.mark:
            return
        if "\ufffd" in old.caption and "\ufffd" in new.caption:
            raise ValueError("it isn't Unicode, so adding to it would garble it. Save it as UTF-8")
        with replacing(self.path, version) as partial:
            partial.write_bytes(joined(new.caption, tail).encode(errors="replace"))
            mark.parent.mkdir(exist_ok=True)
            if next_mark.exists() and old.mark and old.mark.digest:  # after a kill, that may be the one that counts
                mark.write_text(old.mark.dumps(), encoding="utf-8")
            next_mark.write_text(new_mark.dumps(), encoding="utf-8")
        next_mark.replace(mark)
