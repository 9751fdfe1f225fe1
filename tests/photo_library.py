"""A `Library` driven as a job drives it, with made-up captions in place of a model's."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from exif import description, edit
from PIL import Image

from neighbourcap.library.deciding import Writing
from neighbourcap.library.inputs import Input
from neighbourcap.library.library import Library, places_for
from neighbourcap.photos.cache.known_photos import KnownPhotos

XMP, TXT, EMBED = {"sidecar": "xmp"}, {"sidecar": "txt"}, {"embed": True}
KINDS = pytest.mark.parametrize("kind", [XMP, TXT, EMBED], ids=["xmp", "txt", "embed"])
XMP_KINDS = pytest.mark.parametrize("kind", [XMP, EMBED], ids=["xmp", "embed"])


def draw(file, seed=0, **options):
    Image.fromarray(np.random.default_rng(seed).integers(0, 255, (32, 48, 3), dtype=np.uint8)).save(file, **options)
    return file


def item_of(photo, *companions):
    return Input(str(photo), photo.stem, photo, companions=companions)


def library_for(photo, sidecar=None, embed=False, dry_run=False, on_changes=None, **settings):
    writing = Writing(**settings, keeps_prefixes="prefix" not in settings)
    places = places_for(sidecar, embed)
    return Library([photo], places, writing, strict=True, dry_run=dry_run, on_changes=on_changes)


def run(photo, caption="A dog.", words=("dog",), names=(), companions=(), **options):
    """Says whether the photo had to be captioned."""
    item = item_of(photo, *companions)
    with library_for(photo, **options) as library, KnownPhotos() as known:
        if library.holds(item):
            return False
        row = {"caption": caption, "keywords": words, "names": [{"name": name} for name in names]}
        library.store([(replace(item, picture=known.identify(photo).picture), row)])
        return True


def place(photo, kind):
    return {"xmp": Path(f"{photo}.xmp"), "txt": photo.with_suffix(".txt"), None: photo}[kind.get("sidecar")]


def stored(photo, kind):
    return place(photo, kind).read_text("utf-8") if kind is TXT else description(place(photo, kind))


def describe(photo, kind, text):
    if kind is TXT:
        place(photo, kind).write_text(f"{text}\r\n", "utf-8-sig")
    else:
        edit(place(photo, kind), f"-XMP-dc:Description={text}")
