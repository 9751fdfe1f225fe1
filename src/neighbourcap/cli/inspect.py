"""`neighbourcap inspect`: what a data set holds, and what is wrong with it."""

import argparse
import json
import sys

from ._data_options import add_data_arguments, data_options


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
    if not args.skip_images:
        # Only when no image at all was found are entries with a fault still here.
        for entry in (entry for entries in splits.values() for entry in entries):
            if entry.fault:
                problems.add(entry.place, *entry.fault)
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
