"""The results format of the COCO test server."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from ..data.coco_ids import coco_id
from ..errors import DataError
from ..storage import write_text


def write_coco_results(path: str | os.PathLike[str], predictions: Mapping[str, str]) -> None:
    """Write a caption per image id, replacing `path` only once the file is whole."""
    original_ids: dict[int | str, str] = {}
    for image_id in predictions:
        if (first := original_ids.setdefault(coco_id(image_id), image_id)) != image_id:
            raise DataError(f"The ids {first!r} and {image_id!r} are the same in COCO results: {coco_id(image_id)}.")
    rows = [{"image_id": new_id, "caption": predictions[image_id]} for new_id, image_id in original_ids.items()]
    # ASCII, because pycocotools opens the file in the platform's encoding.
    write_text(Path(path), json.dumps(rows, indent=1) + "\n")
