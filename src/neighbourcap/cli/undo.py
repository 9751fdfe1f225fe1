"""`neighbourcap undo`: give back what was there before neighbourcap wrote."""

import argparse
import logging
from pathlib import Path

from ._writing_options import print_changes

logger = logging.getLogger(__name__)
SOME_SKIPPED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="photos, or folders of them")
    parser.add_argument(
        "--dry_run", action="store_true", help="print what each file would get and lose; change nothing"
    )


def run(args: argparse.Namespace) -> int:
    from ..library.undo import undo_captions

    counts = undo_captions(
        args.paths,
        dry_run=args.dry_run,
        on_changes=lambda changes: print_changes(each for each in changes if args.dry_run or each.action == "keeps"),
    )
    kept = f" ({counts.changed_since} with a person's changes, which stay)" if counts.changed_since else ""
    done = "would be restored" if args.dry_run else "restored"
    logger.info("%d files %s%s, %d skipped.", counts.restored, done, kept, counts.skipped)
    return SOME_SKIPPED if counts.skipped else 0
