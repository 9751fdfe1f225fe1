"""`neighbourcap evaluate`: caption a split and score it."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from ..errors import SettingError, unknown_choice
from ._data_options import add_data_arguments, data_options
from ._model_options import add_model_arguments, load_pipeline
from ._score_options import add_score_arguments, score_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a folder, an annotation file or a Hub data set id")
    parser.add_argument("--split", default="test", help="train, validation or test (default)")
    parser.add_argument("--output", type=Path, metavar="FILE", help="write the captions there as COCO results")
    parser.add_argument("--cache_dir", metavar="DIR", help="the feature cache")
    add_model_arguments(parser)
    add_score_arguments(parser)
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..captioning.evaluation import cached_splits, predict, score_predictions
    from ..data.loading import load_captions
    from ..data.processes import Processes
    from ..library.coco_results import write_coco_results

    if args.output and (args.output.is_dir() or args.output.suffix.lower() != ".json"):
        raise SettingError(f"--output gets COCO results, so it must be a .json file, not {args.output}.")
    processes = Processes.launched()
    processes = replace(processes, device=args.device or processes.device)
    args.device = processes.device
    pipe = load_pipeline(args)
    data = load_captions(args.data, **data_options(args))
    if args.split not in data:
        raise unknown_choice("split", args.split, data)
    has_references = any(data[args.split]["captions"])
    if not has_references and not args.output:
        raise SettingError(f"The {args.split} split has no captions to score against. Save its results with --output.")
    splits = cached_splits(pipe.reader, data[args.split], args.cache_dir, processes, args.strict)
    predictions = predict(pipe, splits, processes, args.batch_size, dataset=data[args.split])
    if processes.is_main:
        if args.output:
            write_coco_results(args.output, predictions.captions)
        scores = {"images": len(predictions.captions)}
        if has_references:
            scores = score_predictions(pipe.writer.model, predictions, **score_options(args))
        print(json.dumps(scores, indent=2))
    return 0
