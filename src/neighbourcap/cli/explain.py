"""`neighbourcap explain`: one HTML page with captions and their evidence."""

import argparse
import logging
from itertools import islice
from pathlib import Path

from ..errors import DataError, ImageError, SettingError
from ._model_options import add_model_arguments, load_pipeline
from .caption import SOME_SKIPPED
from .demo import mention_corrections

logger = logging.getLogger(__name__)
_MOST_PHOTOS = 500


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="photos, or folders of them")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="the .html file to write")
    parser.add_argument("--image_dir", metavar="DIR", help="where the memory's photos are, if they have moved")
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from ..apps.explanation import check_page_path, section_of, write_page
    from ..library.inputs import check_paths, find_inputs

    check_paths(args.paths)
    check_page_path(args.output)
    skipped = []

    def skip(path: Path, error: Exception) -> None:
        skipped.append(path)
        logger.warning("Skipped. %s", error)

    found = (item.file for path in args.paths for item in find_inputs(path, takes_photos=True, on_error=skip))
    photos = list(dict.fromkeys(islice(found, _MOST_PHOTOS + 1)))
    if len(photos) > _MOST_PHOTOS:
        raise SettingError(f"A page holds up to {_MOST_PHOTOS} photos. For more, use `caption --output`.")
    mention_corrections(args)
    pipe, sections = load_pipeline(args), []
    for photo in tqdm(photos, "Explaining", unit="photo", delay=2, leave=False, disable=None):
        try:
            sections.append(section_of(pipe, photo, args.image_dir))
        except ImageError as error:
            skip(photo, error)
    if not sections:
        raise DataError(f"Found no readable photo in {', '.join(map(str, args.paths))}.")
    write_page(args.output, sections)
    logger.info("Wrote %s with %d photo(s).", args.output, len(sections))
    return SOME_SKIPPED if skipped else 0
