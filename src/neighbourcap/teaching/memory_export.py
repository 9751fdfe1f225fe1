"""A memory as an ordinary data set."""

import json
import logging
import re
import shutil
from pathlib import Path

import numpy as np

from ..data.formats.values import fold
from ..errors import StorageError
from ..memory.memory import NeighbourMemory
from ..memory.photo_paths import photo_of
from ..models.stored_files import open_memory
from ..photos.cache.feature_cache import CacheDir
from ..storage import atomic_path, digest_json
from .memory_edits import Folder
from .name_edits import EXPORTED_NAMES

logger = logging.getLogger(__name__)
_PLAIN_NAME = re.compile(r"\w[\w .,()#+'&-]{0,100}")


def export_memory(
    memory: Folder | NeighbourMemory, output_dir: Folder, *, image_dir: Folder | None = None, cache_dir: CacheDir = None
) -> dict[str, int]:
    """Write `metadata.jsonl`, `regions/` and, of the photos that are at hand, `images/`. Returns the counts.

    Captions without photos go to `text.jsonl`, and names to `taught-names/`.
    """
    whole, folder = open_memory(memory), Path(output_dir)
    source = whole.photos
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise StorageError(f"{folder} isn't an empty folder, and is left as it is. Choose another --output_dir.")
    photos, stems = 0, set()
    with atomic_path(folder.resolve()) as staging:
        for part in ("images", "regions"):
            (staging / part).mkdir(parents=True)
        with (staging / "metadata.jsonl").open("w", encoding="utf-8") as table:
            for entry in source:
                photo, name = photo_of(entry, image_dir, cache_dir), Path(entry.image_id)
                suffix = (photo or name).suffix if _PLAIN_NAME.fullmatch((photo or name).suffix[1:]) else ".jpg"
                is_usable = _PLAIN_NAME.fullmatch(entry.image_id) and fold(name.stem) not in stems
                stem = name.stem if is_usable else digest_json(entry.image_id)
                stems.add(fold(stem))
                np.save(staging / "regions" / f"{stem}.npy", entry.regions)
                if photo is not None:
                    shutil.copyfile(photo, staging / "images" / f"{stem}{suffix}")
                    photos += 1
                row = {"file_name": f"images/{stem}{suffix}", "image_id": entry.image_id, "captions": entry.captions}
                table.write(
                    json.dumps(row | ({"group": entry.group} if entry.group else {}), ensure_ascii=False) + "\n"
                )
        if len(source) < len(whole):
            rows = (json.dumps({"captions": each.captions}, ensure_ascii=False) for each in whole if not each.has_photo)
            (staging / "text.jsonl").write_text("\n".join(rows) + "\n", encoding="utf-8")
        for taught in whole.names:
            taught.write(staging / EXPORTED_NAMES)
    if photos < len(source) and source.extractor.spec.backbone:
        logger.warning(
            "A memory holds no pixels, and %d of its photos weren't found. Name their folder with --image_dir, or read "
            "the export with --features %s.",
            *(len(source) - photos, folder / "regions"),
        )
    return {"entries": len(whole), "photos": photos} | ({"names": len(whole.names)} if whole.names else {})
