"""Reading the texts of an XMP sidecar, and those inside a photo."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from .exiftool import ExifTool
from .texts import HIERARCHY, IPTC_KEYWORDS, SUBJECT, TAGS_LIST, Mark, Texts

DESCRIPTION, ALT_TEXT = "XMP-dc:Description", "XMP-iptcCore:AltTextAccessibility"
TIFF_DESCRIPTION, EXIF_DESCRIPTION = "XMP-tiff:ImageDescription", "IFD0:ImageDescription"
RATING, MARK = "XMP-xmp:Rating", "XMP-neighbourcap:Written"

_CAPTIONS = (DESCRIPTION, TIFF_DESCRIPTION, "IPTC:Caption-Abstract", EXIF_DESCRIPTION, "PNG:Description")  # best first
_LISTS = (SUBJECT, HIERARCHY, TAGS_LIST, IPTC_KEYWORDS)
_XML_NAMES = {
    DESCRIPTION: "{http://purl.org/dc/elements/1.1/}description",
    TIFF_DESCRIPTION: "{http://ns.adobe.com/tiff/1.0/}ImageDescription",
    ALT_TEXT: "{http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/}AltTextAccessibility",
    SUBJECT: "{http://purl.org/dc/elements/1.1/}subject",
    HIERARCHY: "{http://ns.adobe.com/lightroom/1.0/}hierarchicalSubject",
    TAGS_LIST: "{http://www.digikam.org/ns/1.0/}TagsList",
    RATING: "{http://ns.adobe.com/xap/1.0/}Rating",
    MARK: "{urn:neighbourcap:xmp/1/}Written",
}
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}RDF"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
# What cameras put into every photo.
_FILLER = re.compile(
    r"((OLYMPUS|KONICA MINOLTA|MINOLTA|SANYO|SAMSUNG|KODAK) )?DIGITAL (STILL )?CAMERA|SONY DSC|SAMSUNG( CSC)?"
    r"|SAMSUNG CAMERA PICTURES|Exif_JPEG_(PICTURE|420|422)|default|DCIM[\\/]\w+([\\/][\w.]*)?|_?(cuva|dav|cof|sdr|hdr)",
    re.IGNORECASE,
)


def is_filler(description: str) -> bool:
    return bool(_FILLER.fullmatch(description))


def read_xmp(content: bytes | str) -> Texts:
    """Raises `ValueError` for what isn't XMP. ExifTool would read half of a damaged file, and is slower."""
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"it isn't valid XMP ({error})") from None
    if root.find(f".//{_RDF}") is None and not root.tag.endswith(("}RDF", "}xmpmeta")):
        raise ValueError("it isn't valid XMP (it has no rdf:RDF)")
    subjects = [subject for rdf in root.iter(_RDF) for subject in rdf]
    values: dict[str, list[str]] = {tag: [] for tag in _XML_NAMES}
    for tag, name in _XML_NAMES.items():
        for subject in subjects:
            values[tag].append(subject.get(name, ""))
            for field in subject.findall(name):
                items = sorted(field.findall("*/*"), key=lambda item: item.get(_LANGUAGE) != "x-default")
                values[tag] += ["".join(item.itertext()) for item in items or [field]]
    return _texts(values)


def read_photo(tool: ExifTool, photo: Path) -> Texts:
    """Raises `ValueError` if its XMP is damaged. A file that is no photo says nothing."""
    tags = [f"-{tag}" for tag in dict.fromkeys([*_XML_NAMES, *_CAPTIONS, *_LISTS, f"{DESCRIPTION}-*", "Warning"])]
    printed = tool.run(["-json", "-G1", "-n", "--composite", *tags, str(photo.absolute())])
    if not (start := re.search(r"^\[\{", printed, re.MULTILINE)):
        raise ValueError(f"ExifTool can't read it ({printed.strip().partition(' - ')[0]})")
    # ExifTool leaves the quotes off whatever looks like a number.
    (found,), _ = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).raw_decode(printed, start.start())
    if "XMP format error" in (warning := found.get("ExifTool:Warning", "")):
        raise ValueError(warning)
    values: dict[str, list[str]] = {}
    for name in sorted(found, key=len):  # the default language first
        tag = DESCRIPTION if name.startswith(f"{DESCRIPTION}-") else name
        values.setdefault(tag, []).extend(map(str, found[name] if isinstance(found[name], list) else [found[name]]))
    return _texts(values)


def _texts(values: Mapping[str, list[str]]) -> Texts:
    filled = {tag: [text.strip() for text in texts if text.strip()] for tag, texts in values.items()}
    first = {tag: texts[0] for tag, texts in filled.items() if texts}
    return Texts(
        caption=next((text for tag in _CAPTIONS for text in filled.get(tag, ()) if not is_filler(text)), ""),
        keyword_lists={tag: tuple(filled[tag]) for tag in _LISTS if tag in first},
        mark=Mark.loads(first[MARK]) if MARK in first else None,
        alt_text=first.get(ALT_TEXT, ""),
        copies={tag: first[tag] for tag in (TIFF_DESCRIPTION, EXIF_DESCRIPTION) if tag in first},
        rating=first.get(RATING, ""),
    )
