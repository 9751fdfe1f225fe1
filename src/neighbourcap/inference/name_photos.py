"""Reading the photos of a name, and noticing when they show different things."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import DataError
from ..memory.memory import NeighbourMemory
from ..memory.names import NamedPhoto
from ..models.images import PreparedImage, extract_regions, unpad_regions
from ..retrieval.names import Recogniser
from ..storage import digest_bytes, digest_file
from ..text.kinds import alike
from ..vision.images import IMAGE_SUFFIXES
from .name_kinds import votes_of
from .pipeline import CaptionPipeline

# Photos of one small thing in two rooms are hardly more alike than those of two things, so the kinds must differ too.
_UNRELATED_BELOW, _DOUBTFUL_BELOW = 0.13, 0.35


def listed_photos(photos: Any) -> list[Any]:
    """One photo or several, with a folder standing for the photos in it."""
    listed = []
    is_one = isinstance(photos, str | bytes | dict) or hasattr(photos, "shape") or hasattr(photos, "read")
    for photo in [photos] if is_one or not hasattr(photos, "__iter__") else photos:
        if isinstance(photo, str | os.PathLike) and os.fspath(photo) and Path(photo).is_dir():
            files = sorted(file for file in Path(photo).glob("[!.]*") if file.suffix.lower() in IMAGE_SUFFIXES)
            if not files:
                raise DataError(f"Found no photos in {photo}.")
            listed += files
        else:
            listed.append(photo)
    return listed


def read_photos(pipe: CaptionPipeline, photos: Sequence[Any], described: bool = True) -> list[NamedPhoto]:
    """They bypass the feature cache, so that removing a name leaves nothing of them anywhere."""
    if not photos:
        return []
    model, prepared = pipe.model, [pipe.prepare(photo) for photo in photos]
    batches = extract_regions(prepared, model.extractors, model.device)
    read = []
    own = unpad_regions(*batches[model.extractors.index(model.memory_owner.extractor)])
    for number, (photo, regions) in enumerate(zip(photos, own, strict=True), start=1):
        if isinstance(photo, str | os.PathLike):
            file_name, digest = Path(photo).name.encode(errors="replace").decode(), digest_file(Path(photo))
        else:
            file_name, digest = f"photo {number}", digest_bytes(regions.tobytes())
        read.append(NamedPhoto(file_name, digest, regions.astype("<f2")))
    if not described:
        return read
    by_features = {each.spec.fingerprint: batch for each, batch in zip(model.extractors, batches, strict=True)}
    images = [
        PreparedImage(regions={features: regions[at][mask[at]] for features, (regions, mask) in by_features.items()})
        for at in range(len(read))
    ]
    results = pipe(images, use_names=False, **({"return_keywords": True} if "keywords" in model.reports else {}))
    return [
        replace(photo, caption=result["generated_text"], keywords=tuple(result.get("keywords", ())))
        for photo, (result, *_) in zip(read, results, strict=True)
    ]


def check_one_thing(memory: NeighbourMemory, new: Sequence[NamedPhoto], is_kind_given: bool) -> None:
    """Refuse `new` photos that no chain of like photos joins to the others of the memory's one name."""
    (name,), recogniser, digests = memory.names, Recogniser(memory), {photo.digest for photo in new}

    def are_alike(one: NamedPhoto, other: NamedPhoto) -> bool:
        likeness = recogniser.likeness(one.regions, other.regions)
        return likeness >= (_DOUBTFUL_BELOW if _differ(one, other) and not is_kind_given else _UNRELATED_BELOW)

    joined = [photo for photo in name.photos if photo.digest not in digests] or [name.photos[0]]
    apart = [photo for photo in name.photos if photo not in joined]
    for member in joined:  # which grows
        joined += (found := [photo for photo in apart if are_alike(member, photo)])
        apart = [photo for photo in apart if photo not in found]
    if apart:
        ones, others = (", ".join(photo.file_name for photo in group[:5]) for group in (joined, apart))
        raise DataError(
            f"The photos seem to show different things: {ones} on the one hand, and {others} on the other. Nothing was "
            f"changed. Choose photos in which {name.text} is easy to see"
            + ("." if is_kind_given else ", or say what it is with --kind if these are right.")
        )


def _differ(one: NamedPhoto, other: NamedPhoto) -> bool:
    """Whether the model takes them for different things. Without keywords it may just not know the thing."""
    ones, others = votes_of(one), votes_of(other)
    is_sure = bool(one.keywords and other.keywords and ones and others)
    return is_sure and not any(a in alike(b) or b in alike(a) for a, b in itertools.product(ones, others))
