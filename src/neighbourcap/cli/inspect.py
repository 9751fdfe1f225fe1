"""`neighbourcap inspect`: what a data set holds, and what is wrong with it."""

import argparse
import json
import logging
import sys

from ._data_options import add_data_arguments, data_options

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a folder, an annotation file or a Hub data set id")
    parser.add_argument("--rows", action="store_true", help="print split, image id and caption, a line per caption")
    parser.add_argument("--skip_images", action="store_true", help="don't decode the images, and go on without any")
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..data.annotations.options import DataOptions
    from ..data.annotations.reading import check_fully, read_splits
    from ..data.annotations.records import Problems

    options = DataOptions(**data_options(args))
    problems = Problems(options.strict)
    check = None if args.skip_images else check_fully
    splits = read_splits(args.data, options, problems, check=check, needs_images=False)
    # Entries without an image are still here only if none at all was found.
    faults = [(entry.place, *entry.fault) for entries in splits.values() for entry in entries if entry.fault]
    if faults:
        logger.warning("No image was found, so this describes the annotations alone. --image_dir names their folder.")
    for fault in [] if args.skip_images else faults:
        problems.add(*fault)
    if args.rows:
        problems.log()
        for split, entries in splits.items():
            for entry in entries:
                sys.stdout.writelines(f"{split}\t{entry.image_id}\t{caption}\n" for caption in entry.captions)
        return 0
    counts = {
        split: {"images": len(entries), "captions": sum(len(entry.captions) for entry in entries)}
        for split, entries in splits.items()
    }
    print(json.dumps({"splits": counts, "problems": problems.messages}, indent=2, ensure_ascii=False))
    return 0
