"""`neighbourcap caption`: a caption for each photo or set of regions."""

import argparse
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import SettingError
from ..starting import importing_libraries
from ._model_options import add_model_arguments, model_options
from ._printing import print_rows
from ._writing_options import add_writing_arguments, print_changes, writing_options

logger = logging.getLogger(__name__)

SOME_SKIPPED = 1
_MOST_WARNINGS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="photos, region files, or folders of them")
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="also write to a .jsonl, .csv or COCO results .json file; the same command continues a stopped job",
    )
    parser.add_argument("--strict", action="store_true", help="stop at an input that can't be read, not skip it")
    parser.add_argument(
        "--renew",
        action="store_true",
        help="after teaching, or with a new model: bring all that we wrote and nobody has edited up to date; "
        "flags that you leave out are as in the last run",
    )
    parser.add_argument(
        "--dry_run", action="store_true", help="print what each file would get and lose; change nothing"
    )
    parser.add_argument(
        "--keywords_only", action="store_true", help="write keywords and names and no caption, on described photos too"
    )
    add_writing_arguments(parser)
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    writes = bool(args.sidecar or args.embed or (args.renew and not args.output))
    if not writes and args.if_captioned not in (None, "skip"):
        raise SettingError("--if_captioned is about the photos' own captions, so it needs --sidecar or --embed.")
    if args.dry_run or not (writes or args.output) or os.environ.get("WORLD_SIZE", "1") != "1":
        return _caption(args, writes, None)
    from ..library.finished import Finished

    request = {name: value for name, value in vars(args).items() if name not in ("run", "parser")}
    depends_on_model = bool(args.renew or args.output)
    # A text file's mark may lie in the folder that it was moved from.
    by_folder = not depends_on_model and args.sidecar in (None, "xmp")
    finished = Finished(request, args.paths, args.output, by_folder, depends_on_model)
    if photos := finished.photos_if_all_are():
        return _summed_up(args, writes, 0, photos, 0)
    with finished.recording():
        return _caption(args, writes, finished)


def _caption(args: argparse.Namespace, writes: bool, finished: Any) -> int:
    with importing_libraries():
        from ..captioning.evidence import doubt_of
        from ..library.captioning import caption_photos
        from ..library.deciding import keywords_of

    prints_keywords, doubted = args.keywords_only or (args.keywords and not writes), 0

    def show(rows: Sequence[Mapping[str, Any]]) -> None:
        nonlocal doubted
        for row in () if args.dry_run and writes else rows:
            caption = [] if args.keywords_only else [row["caption"]]
            print_rows([[row["path"], *caption, *[", ".join(keywords_of(row))] * prints_keywords]])
        for row in () if args.keywords_only else rows:
            said = row["caption"].casefold()
            if unsaid := [each["name"] for each in row["names"] if each["name"].casefold() not in said]:
                logger.info("%s also shows %s.", row["path"], " and ".join(unsaid))
            if doubt := doubt_of(row):
                doubted += 1
                if doubted <= _MOST_WARNINGS:
                    logger.warning("%s: %s", row["path"], doubt)

    counts = caption_photos(
        args.paths,
        args.model,
        **writing_options(args),
        **model_options(args),
        keywords_only=args.keywords_only,
        dry_run=args.dry_run,
        renew=args.renew,
        output=args.output,
        strict=args.strict,
        batch_size=args.batch_size,
        on_rows=show,
        on_changes=print_changes if args.dry_run else None,
        _finished=finished,
    )
    if doubted > _MOST_WARNINGS:
        logger.warning("%d captions in all are doubtful. `neighbourcap demo` shows those first.", doubted)
    return _summed_up(args, writes, counts.captioned, counts.already_done, counts.skipped)


def _summed_up(args: argparse.Namespace, writes: bool, captioned: int, already_done: int, skipped: int) -> int:
    if args.output or writes or skipped:
        where = "done" if args.keywords_only else "had a caption" if writes else f"in {args.output}"
        earlier = f", {already_done} already {where}" if already_done else ""
        done = "would be " * args.dry_run + ("given keywords" if args.keywords_only else "captioned")
        logger.info("%d %s%s, %d skipped.", captioned, done, earlier, skipped)
    return SOME_SKIPPED if skipped else 0
