"""A file of captions beside each image, such as `photo.txt` or `photo.jpg.xmp`."""

import logging
import os
from collections.abc import Iterator
from xml.etree import ElementTree

from .files import AnnotationFile
from .records import Record
from .values import as_text, fold

logger = logging.getLogger(__name__)

# Best first: kohya keeps tags in the .txt beside a .caption, and photo tools leave an .xmp beside anything.
SIDECAR_SUFFIXES = (".caption", ".txt", ".xmp")
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_FIELDS = ("{http://purl.org/dc/elements/1.1/}description", "{http://ns.adobe.com/tiff/1.0/}ImageDescription")
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"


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


def read_sidecar(image: str, file: AnnotationFile) -> Iterator[Record]:
    if file.path.suffix.lower() != ".xmp":
        yield from (Record(image, [line], place) for place, line in [*file.lines()] or [(f"{file.name}, line 1", "")])
        return
    try:
        root = ElementTree.fromstring(file.text.strip("\0 \n"))
    except ElementTree.ParseError as error:
        file.problems.add(file.name, "unread file", f"it isn't valid XMP ({error})")
        return
    texts = []
    for field, subject in ((field, node) for field in _FIELDS for rdf in root.iter(f"{_RDF}RDF") for node in rdf):
        languages = sorted(subject.findall(f"{field}/*/*"), key=lambda item: item.get(_LANGUAGE) != "x-default")
        texts += [*(item.text for item in languages), subject.get(field), subject.findtext(field)]
    yield Record(image, [next(filter(as_text, texts), "")], file.name)
