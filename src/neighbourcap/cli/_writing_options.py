"""The flags that put captions beside or into the photos, which `caption` and `demo` share."""

import argparse
from collections.abc import Iterable
from typing import Any

from ._printing import print_rows

_NAMES = ("sidecar", "embed", "keywords", "prefix", "if_captioned")


def add_writing_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("writing to the photo library").add_argument
    add("--sidecar", choices=("xmp", "txt", "caption"), help="write each caption to such a file beside its photo")
    add("--embed", action="store_true", help="write it into the photo's own metadata; the pixels stay as they are")
    add("--keywords", action="store_true", help="write keywords too, with the taught names among them")
    add("--prefix", metavar="TEXT", help="put this before each caption, such as a trigger word")
    add(
        "--if_captioned",
        choices=("skip", "append", "replace"),
        help="what to do where a person has written a caption; default: skip",
    )


def writing_options(args: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `caption_photos`."""
    return {name: getattr(args, name) for name in _NAMES}


def print_changes(changes: Iterable[Iterable[object]]) -> None:
    print_rows([*map(str, change)] for change in changes)
