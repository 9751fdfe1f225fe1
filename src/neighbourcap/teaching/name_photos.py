"""Reading the photos of a name, and noticing when they show different things."""

import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..captioning.inputs import image_of
from ..captioning.reader import Reader
from ..errors import DataError
from ..memory.memory import NeighbourMemory
from ..memory.names.recognising import Recogniser
from ..memory.names.stored import NamedPhoto
from ..photos.images import IMAGE_SUFFIXES
from ..photos.raw_pairs import RawPairs
from ..storage import digest_bytes, digest_file
from ..text.kinds import alike, is_living
from .name_kinds import votes_of
from .same_photo import OTHER_PRECISION, ROUNDING, difference

# Photos of one small thing in two rooms are hardly more alike than those of two things, so most doubts only warn.
# An animal is seldom overlooked, so there a photo of another kind is plainer.
_UNRELATED_BELOW, _OTHER_KIND_BELOW, _DOUBTFUL_BELOW, _OTHER_THAN_ANIMAL_BELOW = 0.13, 0.17, 0.35, 0.45


def listed_photos(photos: Any) -> list[Any]:
    """One photo or several, with a folder standing for the photos in it."""
    listed, pairs = list[Any](), RawPairs()
    is_one = isinstance(photos, str | bytes | dict) or hasattr(photos, "shape") or hasattr(photos, "read")
    for photo in [photos] if is_one or not hasattr(photos, "__iter__") else photos:
        if isinstance(photo, str | os.PathLike) and os.fspath(photo) and Path(photo).is_dir():
            files = sorted(file for file in Path(photo).glob("[!.]*") if file.suffix.lower() in IMAGE_SUFFIXES)
            if not files:
                raise DataError(f"Found no photos in {photo}.")
            listed += [file for file in files if pairs.files_of(file)[0] == file]
        else:
            listed.append(photo)
    return listed


def read_photos(reader: Reader, photos: Sequence[Any]) -> list[NamedPhoto]:
    """They bypass the feature cache, so that removing a name leaves nothing of them anywhere."""
    images, read = reader.extract([reader.prepare(image_of(photo)) for photo in photos]), []
    for number, (photo, image) in enumerate(zip(photos, images, strict=True), start=1):
        regions, file = reader.regions_of(image).float().numpy(), image.photo or photo
        if isinstance(file, str | os.PathLike):
            file_name, digest = Path(file).name.encode(errors="replace").decode(), digest_file(Path(file))
        else:
            file_name, digest = f"photo {number}", digest_bytes(regions.tobytes())
        read.append(NamedPhoto(file_name, digest, regions.astype("<f2")))
    return read


def earlier_digest(photo: NamedPhoto, earlier: Sequence[NamedPhoto]) -> str:
    """The digest that it had among `earlier`, before its metadata changed, or else its own."""

    def is_same(other: NamedPhoto) -> bool:
        # Photos that aren't files have names such as "photo 1", which say nothing.
        is_namesake = photo.file_name == other.file_name and "." in photo.file_name
        return difference(photo.regions, other.regions) < (OTHER_PRECISION if is_namesake else ROUNDING)

    digests = [other.digest for other in earlier if other.digest == photo.digest or is_same(other)]
    return photo.digest if photo.digest in digests or not digests else digests[0]


def check_one_thing(memory: NeighbourMemory, new: Sequence[NamedPhoto], is_kind_given: bool) -> str | None:
    """Refuse `new` photos that plainly don't belong to the memory's one name. A doubt is returned, as a warning."""
    (name,), likeness = memory.names, Recogniser(memory).likeness

    def may_be_one(one: NamedPhoto, other: NamedPhoto) -> bool:
        least = _UNRELATED_BELOW if is_kind_given else _least_likeness(one, other)
        return likeness(one.regions, other.regions) >= least

    def seem_one(one: NamedPhoto, other: NamedPhoto) -> bool:
        return _share_a_kind(one, other) or likeness(one.regions, other.regions) >= _DOUBTFUL_BELOW

    if groups := _groups(name.photos, new, may_be_one):
        raise DataError(
            f"The photos show different things: {groups}. Nothing was changed. Choose photos in which {name.text} is "
            "easy to see" + ("." if is_kind_given else ", or say what it is with --kind if these are right.")
        )
    groups = _groups(name.photos, new, seem_one)
    return groups and f"The photos may show different things: {groups}. Check that {name.text} is easy to see in each."


def _groups(
    photos: Sequence[NamedPhoto], new: Sequence[NamedPhoto], are_alike: Callable[[NamedPhoto, NamedPhoto], bool]
) -> str | None:
    """The two sides in words, if no chain of like photos joins some new ones to the others."""
    digests = {earlier_digest(photo, photos) for photo in new}
    joined = [photo for photo in photos if photo.digest not in digests] or [photos[0]]
    apart = [photo for photo in photos if photo not in joined]
    for member in joined:  # which grows
        joined += (found := [photo for photo in apart if are_alike(member, photo)])
        apart = [photo for photo in apart if photo not in found]
    ones, others = (", ".join(photo.file_name for photo in group[:5]) for group in (joined, apart))
    return f"{ones} on the one hand, and {others} on the other" if apart else None


def _least_likeness(one: NamedPhoto, other: NamedPhoto) -> float:
    if _share_a_kind(one, other):
        return _UNRELATED_BELOW
    # Only keywords are believed: a model without them may call any unknown thing a dog.
    shows_animal = any(photo.keywords and is_living(photo.keywords[0]) for photo in (one, other))
    return _OTHER_THAN_ANIMAL_BELOW if shows_animal else _OTHER_KIND_BELOW


def _share_a_kind(one: NamedPhoto, other: NamedPhoto) -> bool:
    return any(a in alike(b) or b in alike(a) for a, b in itertools.product(votes_of(one), votes_of(other)))
