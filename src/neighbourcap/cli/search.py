"""`neighbourcap search`: the photos that fit words, a taught name or a photo best."""

import argparse
import logging
from pathlib import Path

from ..starting import importing_libraries
from ._model_options import _device, _positive, _precision
from ._printing import print_rows

logger = logging.getLogger(__name__)
SOME_SKIPPED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "query", metavar="QUERY", help="words, a tagged or taught name, words with a name among them, or a photo's file"
    )
    add("paths", nargs="+", type=Path, metavar="PATH", help="photos, or folders of them")
    add("--top", type=_positive, default=10, metavar="N", help="how many photos to list; default: 10")
    add("--only_matches", action="store_true", help="leave out photos that are merely the nearest")
    add("--model", action="append", metavar="M", help="a folder or Hub id (default: starter)")
    add("--revision", help="the model's branch, tag or commit on the Hub")
    add("--memory", metavar="DIR", help="the memory that was taught the names; default: the model's")
    add("--backbone_precision", type=_precision, metavar="NAME", help="as for `caption`, so that its features serve")
    add("--device", type=_device, help="default: a GPU if there is one")


def run(args: argparse.Namespace) -> int:
    with importing_libraries():
        from ..captioning.reader import Reader
        from ..library.search import PhotoIndex, check_search

    check_search(args.query, args.paths, args.top)  # before the model, which takes a while to load
    options = {name: getattr(args, name) for name in ("revision", "memory", "backbone_precision", "device")}
    index = PhotoIndex(Reader.load(args.model, **options), args.paths)
    logger.info("Searching for %s.", index.read(args.query).describe())
    found, matching = index.find(args.query, args.top)
    found = found[:matching] if args.only_matches else found
    if not matching:
        logger.warning("Nothing seems to match.%s", " These photos are only the nearest." * bool(found))
    elif matching < len(found):
        logger.info("Photos that seem to match: the first %d. The others are only the nearest.", matching)
    print_rows((path, f"{score:.4f}") for path, score in found)
    return SOME_SKIPPED if index.skipped else 0
