"""The results format of the COCO test server, and its integer ids."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ..errors import DataError
from ..storage import write_text

_COCO_STEM = re.compile(r"(?:COCO_[a-z-]+[0-9]{4}_)?([0-9]{12})", re.IGNORECASE)


def image_id_of(stem: str) -> str:
    """The id for a file name without its suffix: the number in a COCO name, and any other name as it is."""
    coco_name = _COCO_STEM.fullmatch(stem)
    return str(int(coco_name[1])) if coco_name else stem


def coco_id(image_id: str) -> int | str:
    """An integer for plain digits and for a COCO file name, with or without `.jpg`."""
    if coco_name := _COCO_STEM.fullmatch(image_id.removesuffix(".jpg")):
        return int(coco_name[1])
    return int(image_id) if image_id.isascii() and image_id.isdigit() else image_id


def write_coco_results(path: str | os.PathLike[str], predictions: Mapping[str, str]) -> None:
    """Write a caption per image id, replacing `path` only once the file is whole."""
    original_ids: dict[int | str, str] = {}
    for image_id in predictions:
        if (first := original_ids.setdefault(coco_id(image_id), image_id)) != image_id:
            raise DataError(f"The ids {first!r} and {image_id!r} are the same in COCO results: {coco_id(image_id)}.")
    rows = [{"image_id": new_id, "caption": predictions[image_id]} for new_id, image_id in original_ids.items()]
    # ASCII, because pycocotools opens the file in the platform's encoding.
    write_text(Path(path), json.dumps(rows, indent=1) + "\n")
