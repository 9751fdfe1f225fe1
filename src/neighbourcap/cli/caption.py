"""`neighbourcap caption`: a caption for each photo or set of regions."""

import argparse
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ._model_options import add_model_arguments, load_pipeline
from ._printing import print_rows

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
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..inference.evidence import UNFAMILIAR_BELOW
    from ..library.inputs import check_paths
    from ..library.job import caption_files
    from ..library.table import check_output

    # Before the model, which takes a while to load.
    check_paths(args.paths)
    if args.output:
        check_output(args.output)
    unfamiliar = 0

    def show(rows: Sequence[Mapping[str, Any]]) -> None:
        nonlocal unfamiliar
        print_rows((row["path"], row["caption"]) for row in rows)
        for row in rows:
            if unsaid := [each["name"] for each in row["names"] if each["name"] not in row["caption"]]:
                logger.info("%s also shows %s.", row["path"], " and ".join(unsaid))
            if row["familiarity"] is not None and row["familiarity"] < UNFAMILIAR_BELOW:
                unfamiliar += 1
                if unfamiliar <= _MOST_WARNINGS:
                    logger.warning("%s is unlike anything in the memory, so its caption may be wrong.", row["path"])

    pipe = load_pipeline(args, return_neighbours=True, return_names=True)
    counts = caption_files(
        pipe,
        args.paths,
        output=args.output,
        batch_size=args.batch_size,
        strict=args.strict,
        with_evidence=True,
        with_names=pipe.has_names,
        on_rows=show,
    )
    if unfamiliar > _MOST_WARNINGS:
        logger.warning("%d photos in all are unlike the memory. `neighbourcap memory add` teaches it.", unfamiliar)
    if args.output or counts.skipped:
        earlier = f", {counts.already_done} already in {args.output}" if counts.already_done else ""
        logger.info("%d captioned%s, %d skipped.", counts.captioned, earlier, counts.skipped)
    return SOME_SKIPPED if counts.skipped else 0
