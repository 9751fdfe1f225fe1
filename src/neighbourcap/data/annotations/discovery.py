"""Which files of a folder are annotations, and in which format."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from ...errors import DataError, MissingExtraError
from ..formats.base import read_file, readable_suffixes
from .columns import UnclearColumnsError
from .files import AnnotationFile, InvalidJsonError
from .folders import absolute
from .options import DataOptions
from .records import Problems, Source
from .sidecars import read_sidecars
from .values import is_image_name, split_in_name, split_of_folders

logger = logging.getLogger(__name__)

# What COCO and Flickr8k ship beside their captions, some of it very large, and a folder's usual notes.
NOT_CAPTIONS = re.compile(
    r"(instances|person_keypoints|stuff|panoptic)_(train|val)\d+\.json|flickr8k\.lemma\.token\.txt"
    r"|(expert|crowdflower)annotations\.txt|(readme|licen[sc]e)\.txt|dataset_infos?\.json",
    re.IGNORECASE,
)
SPEAKS_OF_CAPTIONS = re.compile(r"caption|annotations|sentences|\.(jpe?g|png|webp)", re.IGNORECASE)


def read_one_file(path: Path, options: DataOptions, problems: Problems) -> Source:
    file = AnnotationFile(path, path.name, options, problems)
    if not file.head.strip():
        raise DataError(f"{path} is empty.")
    records = read_file(file, any_suffix=True)
    if records is None:
        raise DataError(
            f"{path} holds no captions in a known layout. A table needs a column of images and one of captions; "
            "--image_column and --caption_column name them."
        )
    return Source(file.name, records, path.parent, split_in_name(path.stem))


def read_folder(root: Path, files: list[str], options: DataOptions, problems: Problems) -> Iterator[Source]:
    """One source at a time, so that only one parsed file is in memory."""
    suffixes = readable_suffixes()
    features = str(absolute(options.features)) if options.features else None
    texts = [Path(path) for path in files if path.lower().endswith(suffixes) and path != features]
    texts = [path for path in texts if not NOT_CAPTIONS.fullmatch(path.name)]
    images = [path for path in files if is_image_name(path)]
    sidecars, texts = read_sidecars(root, images, texts, options, problems)
    found = bool(sidecars)
    unread: dict[Path, Exception | None] = dict.fromkeys(texts)
    # A table of labels beside the captions isn't one of captions, so unfamiliar columns are a last resort.
    for guess in (False, True):
        if guess and found:
            break
        for path in list(unread):
            file = AnnotationFile(path, path.relative_to(root).as_posix(), options, problems, guess)
            try:
                records = read_file(file)
            except (UnclearColumnsError, InvalidJsonError, MissingExtraError) as error:
                if isinstance(error, InvalidJsonError) and SPEAKS_OF_CAPTIONS.search(file.head):
                    raise
                unread[path] = error
                continue
            if records is not None:
                found = True
                del unread[path]
                split = split_in_name(path.stem) or split_of_folders(file.name)
                yield Source(file.name, records, path.parent, split)
    errors = [error for error in unread.values() if error]
    if not found:
        raise (
            errors[0]
            if errors
            else DataError(
                f"Found no captions in {root}. It needs an annotation file (CSV, JSON, Parquet, xlsx, ...) "
                "or a .txt beside each image."
            )
        )
    for path, reason in unread.items():
        name = path.relative_to(root).as_posix()
        if reason and (split_in_name(path.stem) or split_of_folders(name)):
            problems.add(name, "unread file", str(reason))
        elif reason:
            logger.warning("Not read as captions: %s", reason)
        elif sidecars and path.suffix.lower() == ".txt" and not split_in_name(path.stem):
            problems.add(f"{name}, line 1", "missing image", "no image beside it has its name")
    if sidecars:
        yield sidecars
