"""Which images of the references the rows of a file of predictions speak of."""

import logging
from collections.abc import Callable, Iterable

from ..data.coco_ids import coco_id
from ..data.formats.records import Entry
from ..data.formats.values import is_image_name
from ..data.predictions import Prediction, captions_by_id, read_predictions
from ..errors import unknown_choice

logger = logging.getLogger(__name__)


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


def read_matched(file: str, entries: list[Entry]) -> dict[str, str]:
    """The file's captions under the references' ids, which `caption` couldn't know when it wrote them."""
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


def choose_splits(splits: dict[str, list[Entry]], name: str | None, predictions: dict[str, str]) -> list[str]:
    if name is not None:
        if name not in splits:
            raise unknown_choice("split", name, splits)
        return [name]
    found = [name for name, entries in splits.items() if any(entry.image_id in predictions for entry in entries)]
    if len(found) > 1:
        logger.warning("The predicted images span %s. All are scored; --split picks one.", ", ".join(found))
    return found or list(splits)
