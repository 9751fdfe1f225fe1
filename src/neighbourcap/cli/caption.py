"""`neighbourcap caption`: a caption for each photo or set of regions."""

import argparse
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import SettingError
from ._model_options import add_model_arguments, load_pipeline
from ._printing import print_rows
from ._writing_options import add_writing_arguments, writing_options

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
        help="after teaching, or with a new model: rewrite the captions and keywords of ours that nobody has edited",
    )
    add_writing_arguments(parser)
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..inference.evidence import UNFAMILIAR_BELOW
    from ..library.captioning import caption_photos
    from ..library.inputs import check_paths
    from ..library.photo_texts import PhotoTexts, keywords_of
    from ..library.table import check_output

    # Before the model, which takes a while to load.
    check_paths(args.paths)
    if args.output:
        check_output(args.output)
    PhotoTexts(**writing_options(args))
    writes = args.sidecar or args.embed
    if not writes and args.if_captioned != "skip":
        raise SettingError("--if_captioned is about the photos' own captions, so it needs --sidecar or --embed.")
    if args.renew and not (writes or args.output):
        raise SettingError("--renew needs the --sidecar, --embed or --output with which the captions were written.")
    prints_keywords, unfamiliar = args.keywords and not writes, 0

    def show(rows: Sequence[Mapping[str, Any]]) -> None:
        nonlocal unfamiliar
        print_rows([row["path"], row["caption"], *[", ".join(keywords_of(row))] * prints_keywords] for row in rows)
        for row in rows:
            if unsaid := [each["name"] for each in row["names"] if each["name"] not in row["caption"]]:
                logger.info("%s also shows %s.", row["path"], " and ".join(unsaid))
            if row["familiarity"] is not None and row["familiarity"] < UNFAMILIAR_BELOW:
                unfamiliar += 1
                if unfamiliar <= _MOST_WARNINGS:
                    logger.warning("%s is unlike anything in the memory, so its caption may be wrong.", row["path"])

    counts = caption_photos(
        args.paths,
        load_pipeline(args),
        **writing_options(args),
        renew=args.renew,
        output=args.output,
        strict=args.strict,
        batch_size=args.batch_size,
        on_rows=show,
    )
    if unfamiliar > _MOST_WARNINGS:
        logger.warning("%d photos in all are unlike the memory. `neighbourcap memory add` teaches it.", unfamiliar)
    if args.output or writes or counts.skipped:
        where = "had a caption" if writes else f"in {args.output}"
        earlier = f", {counts.already_done} already {where}" if counts.already_done else ""
        logger.info("%d captioned%s, %d skipped.", counts.captioned, earlier, counts.skipped)
    return SOME_SKIPPED if counts.skipped else 0
