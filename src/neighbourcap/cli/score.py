"""`neighbourcap score`: score a file of predictions, or test it against another."""

import argparse
import json

from ._data_options import add_data_arguments, data_options
from ._score_options import add_score_arguments, report_scores, score_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("predictions", metavar="PREDICTIONS", help="a .json, .jsonl or .csv file of captions")
    parser.add_argument("--references", metavar="DATA", required=True, help="a folder, an annotation file or a Hub id")
    parser.add_argument("--split", help="train, validation or test (default: where the predicted images are)")
    parser.add_argument("--baseline", metavar="FILE", help="other predictions for the same images, for a paired test")
    add_score_arguments(parser)
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..data.formats.reading import read_and_report
    from ..metrics.scores import compare_captions
    from ._matching import choose_splits, read_matched

    # Splits that the references lack are made up only for one who asks for a split, as `evaluate` would.
    splits = read_and_report(args.references, data_options(args), needs_images=False, carves=args.split is not None)
    entries = [entry for split in splits.values() for entry in split]
    predictions = read_matched(args.predictions, entries)
    chosen = choose_splits(splits, args.split, predictions)
    references = {entry.image_id: entry.captions for name in chosen for entry in splits[name]}
    if args.baseline:
        report = compare_captions(predictions, read_matched(args.baseline, entries), references, **score_options(args))
    else:
        report = report_scores(predictions, references, args)
    print(json.dumps(report, indent=2))
    return 0
