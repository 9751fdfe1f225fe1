"""`neighbourcap inspect`: what a data set holds, and what is wrong with it."""

import argparse
import logging

from ._data_options import add_data_arguments, data_options
from ._printing import print_json, print_rows

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a folder, an annotation file or a Hub data set id")
    parser.add_argument("--rows", action="store_true", help="print split, image id and caption, a line per caption")
    parser.add_argument("--skip_images", action="store_true", help="don't decode the images, and go on without any")
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..data.formats.reading import read_splits
    from ..data.formats.records import Problems
    from ..data.options import DataOptions

    options = DataOptions(**data_options(args))
    problems = Problems(options.strict)
    splits = read_splits(args.data, options, problems, check=None if args.skip_images else "whole", needs_images=False)
    # Entries without an image are still here only if none at all was found.
    faults = [(entry.place, *entry.fault) for entries in splits.values() for entry in entries if entry.fault]
    if faults:
        logger.warning("No image was found, so this describes the annotations alone. --image_dir names their folder.")
    for fault in [] if args.skip_images else faults:
        problems.add(*fault)
    if args.rows:
        problems.log()
        print_rows((name, entry.image_id, text) for name in splits for entry in splits[name] for text in entry.captions)
        return 0
    counts = {
        split: {"images": len(entries), "captions": sum(len(entry.captions) for entry in entries)}
        for split, entries in splits.items()
    }
    print_json({"splits": counts, "problems": problems.messages})
    return 0
