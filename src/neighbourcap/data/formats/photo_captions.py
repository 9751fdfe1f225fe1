"""The captions that are kept with each image: in a file beside it, or else inside it."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from tqdm import tqdm

from ...errors import MissingExtraError
from ...photos.metadata.fields import DESCRIPTION
from ...photos.metadata.reading import PhotoReader, read_xmp
from ...photos.metadata.text_marks import marked_texts
from ...photos.metadata.texts import Texts
from ...photos.raw_pairs import RawPairs
from .files import AnnotationFile
from .records import Record
from .values import fold

logger = logging.getLogger(__name__)
# Best first: kohya keeps tags in the .txt beside a .caption, and photo tools leave an .xmp beside anything.
SIDECAR_SUFFIXES = (".caption", ".txt", ".xmp")


def files_beside(images: list[str], files: list[str], suffix: str) -> dict[str, str]:
    """For each image that has one, the file of its name or stem that ends in `suffix`."""
    by_stem = {fold(path[: -len(suffix)]): path for path in files if path.lower().endswith(suffix)}
    found = ((image, by_stem.get(fold(image)) or by_stem.get(fold(image.rpartition(".")[0]))) for image in images)
    return {image: path for image, path in found if path} if by_stem else {}


def choose_sidecars(kinds: dict[str, dict[str, str]]) -> dict[str, str]:
    """One kind serves a whole folder, so that tags don't stand in for a caption that is missing."""
    best: dict[str, str] = {}
    chosen: dict[str, str] = {}
    for suffix, beside in kinds.items():
        own = [image for image in beside if best.setdefault(image.rpartition(os.sep)[0], suffix) == suffix]
        chosen |= {image: beside[image] for image in own}
        if count := len(beside) - len(own):
            logger.warning("Passed over %d %s files for the %s files.", count, suffix, next(iter(best.values())))
    return chosen


def captions_inside(images: list[str]) -> dict[str, Texts]:
    """For each image that holds a caption. Raises `MissingExtraError` without ExifTool."""
    found = {}
    with closing(PhotoReader("Reading the captions inside photos")) as reader:
        for image in tqdm(images, desc="Looking for captions", unit="image", delay=2, disable=None, leave=False):
            with suppress(ValueError):  # it is then reported as an image without a caption
                if (texts := reader.read(Path(image)).texts).caption:
                    found[image] = texts
    return found


class PhotoCaptions:
    """`sidecars` gives the images that have one their file, and `open_file` opens any file of the data."""

    def __init__(self, images: list[str], sidecars: dict[str, str], open_file: Callable[[str], AnnotationFile]) -> None:
        self._images, self._sidecars, self._open = images, sidecars, open_file
        self._xmp: dict[str, Texts | ValueError] = {}
        for image, path in sidecars.items():
            if path.lower().endswith(".xmp"):
                try:
                    self._xmp[image] = read_xmp(open_file(path).text.strip("\0 \n"))
                except ValueError as error:
                    self._xmp[image] = error
        # A photo manager keeps a RAW file's caption in a sidecar, and may keep a JPEG's inside it.
        with_texts = {Path(image).parent for image in sidecars.keys() - self._xmp.keys()}
        lacking = [image for image in images if not getattr(self._xmp.get(image), "caption", None)]
        self._inside: dict[str, Texts] = {}
        self.hint = ""
        if lacking := [image for image in lacking if Path(image).parent not in with_texts]:
            try:
                self._inside = captions_inside(lacking)
            except MissingExtraError as error:
                self.hint = f" {error}"

    def __bool__(self) -> bool:
        return bool(self._sidecars or self._inside)

    def records(self) -> Iterator[Record]:
        pairs, unedited = RawPairs(), 0
        if self.hint:
            logger.warning("%s", self.hint.strip())
        for image in self._images:
            files = [str(file) for file in pairs.files_of(Path(image))]
            photo = self._open(image)
            if len(files) > 1 and files[0] != image:  # a RAW file, for which its JPEG stands
                continue
            if found := self._texts_of([image, *files[1:]]):
                file, texts = found
                unedited += texts.is_unedited
                yield from _records(photo.name, file, texts)
            elif isinstance(error := self._xmp.get(image), ValueError):
                photo.problems.add(self._open(self._sidecars[image]).name, "unread file", str(error))
            else:
                photo.problems.add(photo.name, "image without caption", "it has no file of captions beside it")
        if unedited:
            effect = "are left out" if photo.options.skip_unedited else "are used; --skip_unedited leaves them out"
            logger.warning("%d captions are as `neighbourcap caption` wrote them, and %s.", unedited, effect)

    def _texts_of(self, files: list[str]) -> tuple[AnnotationFile, Texts] | None:
        found = []
        for image in files:
            if image in self._sidecars:
                sidecar = self._open(self._sidecars[image])
                found.append((sidecar, self._xmp.get(image) or marked_texts(sidecar.path, sidecar.text)))
            if image in self._inside:
                found.append((self._open(image), self._inside[image]))
        readable = [(file, texts) for file, texts in found if isinstance(texts, Texts)]
        return max(readable, key=lambda each: (bool(each[1].own_words), bool(each[1].caption)), default=None)


def _records(image: str, file: AnnotationFile, texts: Texts) -> Iterator[Record]:
    caption = texts.own_words if file.options.skip_unedited else texts.caption
    if texts.caption and not caption:
        return
    if file.path.suffix.lower() not in (".txt", ".caption"):
        yield Record(image, [caption], file.name)
    elif texts.is_ours(DESCRIPTION):  # then it is known where the keywords begin
        yield Record(image, [line for line in caption.split("\n") if line.strip()], file.name)
    else:
        yield from (Record(image, [line], place) for place, line in [*file.lines()] or [(f"{file.name}, line 1", "")])
