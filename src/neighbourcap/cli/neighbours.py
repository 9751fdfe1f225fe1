"""`neighbourcap neighbours`: whether similar photos will help on a data set."""

import argparse
import json
import logging
from pathlib import Path

from ..errors import DataError, SettingError, unknown_choice
from ._data_options import add_data_arguments, data_options

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a folder, an annotation file or a Hub data set id")
    add("--output", type=Path, default=Path("neighbours.png"), metavar="FILE", help="the plot: .png, .svg or .pdf")
    add("--split", default="validation", help="the images whose neighbours are scored (default: validation)")
    add("--backbone", metavar="NAME", help="default: the default recipe's")
    add("--cache_dir", metavar="DIR", help="the feature cache")
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..data.extraction import cache_features
    from ..data.loading import load_captions
    from ..data.new_extractor import new_extractor
    from ..models.configuration_base import CaptionConfig
    from ..training.neighbour_report import plot_cider_by_count, report_neighbours

    if args.output.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise SettingError(f"--output must be a .png, .svg or .pdf file, not {args.output}.")
    data = load_captions(args.data, **data_options(args))
    for name in ("train", args.split):
        if name not in data:
            raise unknown_choice("split", name, data)
        if not all(data[name]["captions"]):
            raise DataError(f"The {name} split has images without captions.")
    extractor = new_extractor(CaptionConfig(**{"backbone": args.backbone} if args.backbone else {}), data["train"])
    splits = {name: cache_features(data[name], extractor, args.cache_dir, strict=args.strict) for name in data}
    if not all(splits.values()):
        raise DataError("None of the images of a split could be read.")
    report = report_neighbours(splits, extractor, args.split)
    plot_cider_by_count(report["cider_by_neighbours"], args.output)
    print(json.dumps(report, indent=2))
    alone, chance = report["metrics"]["cosine"]["retrieval_alone"]["cider"], report["random_neighbours"]["cider"]
    logger.info(
        "Captions copied from neighbours score %.1f CIDEr, and from random photos %.1f: neighbours %s. The plot is %s.",
        *(alone, chance, "should help" if alone > 2 * chance else "will add little here", args.output),
    )
    return 0
