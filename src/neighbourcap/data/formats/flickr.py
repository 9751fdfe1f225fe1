"""The token files of Flickr8k and Flickr30k: `photo.jpg#0<TAB>caption`."""

import re
from collections.abc import Iterator

from ..annotations.files import AnnotationFile
from ..annotations.records import Record
from .base import register_format

_LINE = re.compile(r"([^\t]{1,1000}?\.[\w.]{3,8})#\d+(?:\s(.*))?")
# The format has no quoting, but a spreadsheet adds it to a caption with a quote or a tab.
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


@register_format("flickr", suffixes=[".txt", ".token", ".tsv"])
def read_flickr(file: AnnotationFile) -> Iterator[Record] | None:
    lines = [line.strip() for line in file.head.split("\n") if line.strip()][:20]
    if not lines or 2 * sum(bool(_LINE.fullmatch(line)) for line in lines) < len(lines):
        return None
    return _records(file)


def _records(file: AnnotationFile) -> Iterator[Record]:
    for number, line in enumerate(file.text.split("\n"), 1):
        place = f"{file.name}, line {number}"
        match = _LINE.fullmatch(line.strip())
        caption = (match[2] or "").strip() if match else ""
        if match and _QUOTED.fullmatch(caption) and ('""' in caption or "\t" in caption):
            yield Record(match[1], [caption[1:-1].replace('""', '"')], place)
        elif match and "\t" not in caption:
            yield Record(match[1], [caption], place)
        elif line.strip():
            file.problems.add(place, "unreadable row", "expected NAME#NUMBER, one tab and the caption")
