"""`neighbourcap score`: score a file of predictions, or test it against another."""

import argparse
import json
import logging
from collections.abc import Callable, Iterable

from ..data.coco_ids import coco_id
from ..data.formats.options import DataOptions
from ..data.formats.reading import read_splits
from ..data.formats.records import Entry, Problems
from ..data.formats.values import is_image_name
from ..errors import unknown_choice
from ._data_options import add_data_arguments, data_options
from ._score_options import add_score_arguments, report_scores, score_options

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("predictions", metavar="PREDICTIONS", help="a .json, .jsonl or .csv file of captions")
    parser.add_argument("--references", metavar="DATA", required=True, help="a folder, an annotation file or a Hub id")
    parser.add_argument("--split", help="train, validation or test (default: where the predicted images are)")
    parser.add_argument("--baseline", metavar="FILE", help="other predictions for the same images, for a paired test")
    add_score_arguments(parser)
    add_data_arguments(parser)


def _unambiguous(entries: list[Entry], name_of: Callable[[Entry], str]) -> dict[str, str]:
    """The image id for each name that only one image has."""
    ids: dict[str, list[str]] = {}
    for entry in entries:
        ids.setdefault(name_of(entry), []).append(entry.image_id)
    return {name: found[0] for name, found in ids.items() if len(found) == 1}


def _bare_id(image_id: str) -> str:
    """What is left of a file name in COCO results, or in a CSV cell that was escaped with an apostrophe."""

    stem = image_id.rpartition(".")[0] if is_image_name(image_id) else image_id
    return str(coco_id(stem.lstrip("'")))


def _read(file: str, entries: list[Entry]) -> dict[str, str]:
    """The file's captions under the references' ids, which `caption` couldn't know when it wrote them."""
    from ..metrics.predictions import Prediction, captions_by_id, read_predictions

    by_path = _unambiguous(entries, lambda entry: entry.file_name) | _unambiguous(entries, lambda entry: entry.name)
    by_id = {entry.image_id: entry.image_id for entry in entries}
    by_bare_id = _unambiguous(entries, lambda entry: _bare_id(entry.image_id))
    by_stem = _unambiguous(entries, lambda entry: _bare_id(entry.file_name))

    def candidates(row: Prediction) -> Iterable[str | None]:
        parts = row.path.split("/") if row.path else []
        yield from (by_path.get("/".join(parts[start:])) for start in range(len(parts)))
        yield by_id.get(row.image_id)
        bare = _bare_id(row.image_id)
        yield by_bare_id.get(bare)
        # A number that is no image's id is more likely a stray than the stem of "7.jpg".
        yield None if bare.isdigit() else by_stem.get(bare)

    rows = read_predictions(file)
    return captions_by_id([row._replace(image_id=next(filter(None, candidates(row)), row.image_id)) for row in rows])


def _choose_splits(splits: dict[str, list[Entry]], name: str | None, predictions: dict[str, str]) -> list[str]:
    if name is not None:
        if name not in splits:
            raise unknown_choice("split", name, splits)
        return [name]
    found = [name for name, entries in splits.items() if any(entry.image_id in predictions for entry in entries)]
    if len(found) > 1:
        logger.warning("The predicted images span %s. All are scored; --split picks one.", ", ".join(found))
    return found or list(splits)


def run(args: argparse.Namespace) -> int:
    from ..metrics.comparison import compare_captions

    # `load_references` would do, but for the file names that tie a row of `caption`'s output to its image.
    options = DataOptions(**data_options(args))
    problems = Problems(options.strict)
    # Splits that the references lack are made up only for one who asks for a split, as `evaluate` would.
    carves = args.split is not None
    splits = read_splits(args.references, options, problems, needs_images=False, carves=carves)
    problems.log()
    entries = [entry for split in splits.values() for entry in split]
    predictions = _read(args.predictions, entries)
    chosen = _choose_splits(splits, args.split, predictions)
    references = {entry.image_id: entry.captions for name in chosen for entry in splits[name]}
    if args.baseline:
        report = compare_captions(predictions, _read(args.baseline, entries), references, **score_options(args))
    else:
        report = report_scores(predictions, references, args)
    print(json.dumps(report, indent=2))
    return 0
