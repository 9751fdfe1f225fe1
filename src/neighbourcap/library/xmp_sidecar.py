"""An XMP sidecar. Tools read it in place of the photo's own metadata, so a new one starts with all of that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..photos.metadata.exiftool import Tags
from ..photos.metadata.fields import ALT_TEXT, MARK, UNREADABLE, XMP_LISTS, XMP_TEXTS, readable
from ..photos.metadata.mark import Mark
from ..photos.metadata.reading import Inside, read_xmp
from ..photos.metadata.texts import Texts
from ..photos.metadata.xmp import DEFAULT_LANGUAGE, NOT_XML, Item, Packet
from .merging import marked, unknown_encoding
from .read_back import check_texts
from .replacing import Replacement, Version

FOR_EXTENSION = "photoshop:SidecarForExtension"
# darktable and digiKam forget these fields of IPTC and EXIF once there is a sidecar. The rest they read from the photo.
_OLDER_FIELDS = {
    "dc:title": ("Alt", "IPTC:ObjectName", "IFD0:XPTitle"),
    "dc:rights": ("Alt", "IPTC:CopyrightNotice", "IFD0:Copyright"),
    "dc:creator": ("Seq", "IPTC:By-line", "IFD0:Artist", "IFD0:XPAuthor"),
    "exif:UserComment": ("Alt", "ExifIFD:UserComment", "IFD0:XPComment"),
    "xmp:Rating": ("", "IFD0:Rating"),
    "Iptc4xmpCore:CountryCode": ("", "IPTC:Country-PrimaryLocationCode"),
    "Iptc4xmpCore:Location": ("", "IPTC:Sub-location"),
    "photoshop:AuthorsPosition": ("", "IPTC:By-lineTitle"),
    "photoshop:CaptionWriter": ("", "IPTC:Writer-Editor"),
    "photoshop:Country": ("", "IPTC:Country-PrimaryLocationName"),
    "photoshop:Instructions": ("", "IPTC:SpecialInstructions"),
    "photoshop:State": ("", "IPTC:Province-State"),
    "photoshop:SupplementalCategories": ("Bag", "IPTC:SupplementalCategories"),
    "photoshop:TransmissionReference": ("", "IPTC:OriginalTransmissionReference"),
    **{f"photoshop:{name}": ("", f"IPTC:{name}") for name in "Category City Credit Headline Source Urgency".split()},  # noqa: SIM905
}
# What describes one file's bytes, or edits that its pixels show already, would be false in another file.
_OF_ONE_FILE = re.compile(
    r"http://ns\.(google\.com/photos/1\.0/(?!panorama)|adobe\.com/(hdr-gain-map|xmp/note)|apple\.com/(HDR|pixeldata))"
    rf"|darktable:(?!colorlabels)|xmp:Thumbnails|{FOR_EXTENSION}"
)
_OF_THE_PIXELS = re.compile(r"tiff:(Orientation|ImageWidth|ImageLength)|exif:Pixel[XY]Dimension")


@dataclass(frozen=True)
class XmpSidecar:
    path: Path

    def read(self, version: Version) -> Texts:
        return read_xmp(self.path.read_bytes()) if version else Texts()

    def write(self, old: Texts, new: Texts, replacement: Replacement) -> Texts:
        if new == Texts():
            replacement.remove()
            return new
        with replacement.copy() as partial:
            partial.write_bytes(new.packet().content)
            check_texts(new, found := read_xmp(partial.read_bytes()))
        return found


def taking_over(sidecar: Texts, hidden: Sequence[Texts], photos: Sequence[Inside]) -> Texts:
    """A sidecar that we made follows the files that it hides, except where a person has changed it.

    Earlier files count first. The caption and the keywords aren't copied here, since ours join them.
    """
    sources: dict[str, Packet] = {}
    for texts in hidden:
        sources = {name: texts.xmp for name in _own_properties(texts) if texts.xmp} | sources
    for at, (texts, tags, _) in enumerate(photos):
        names = (name for name in _own_properties(texts) if not (_OF_THE_PIXELS.match(name) or (at and "crs:" in name)))
        older = _as_xmp(tags, but=[*sources, *(texts.xmp or ())])
        sources = dict.fromkeys(older, older) | {name: texts.xmp for name in names if texts.xmp} | sources
    xmp, copied = sidecar.xmp or Packet(), dict((sidecar.mark or Mark()).copied)
    for name in (name for name in {**copied, **sources} if name not in (*XMP_TEXTS, *XMP_LISTS, MARK)):
        digest = sources[name].digest(name) if name in sources else ""
        if digest != xmp.digest(name) == copied.get(name, ""):
            xmp = xmp.with_copy(name, sources[name]) if digest else xmp.without(name)
            copied[name] = xmp.digest(name)
    if sidecar.xmp is None:
        for name in XMP_TEXTS:
            if items := _uncaptioned_items(name, [*hidden, *(photo.texts for photo in photos)]):
                xmp = xmp.with_items(name, "Alt", items)
                copied[name] = xmp.digest(name)
        sidecar = replace(sidecar, fields=Texts.of(xmp).fields)
    return marked(replace(sidecar, xmp=xmp), copied={name: digest for name, digest in copied.items() if digest})


def _uncaptioned_items(name: str, sources: Sequence[Texts]) -> list[Item]:
    """A person's alt text, and any text's other languages."""
    for texts in sources:
        is_whole = name == ALT_TEXT and not texts.is_ours(name)
        if texts.xmp and (items := texts.xmp.items(name) if is_whole else texts.others_items(name, texts.xmp)):
            return items
    return []


def _own_properties(texts: Texts) -> list[str]:
    """Less those that we copied there."""
    xmp, copied = texts.xmp or Packet(), (texts.mark or Mark()).copied
    return [name for name in xmp if not _OF_ONE_FILE.match(name) and xmp.digest(name) != copied.get(name)]


def _as_xmp(tags: Tags, but: Sequence[str]) -> Packet:
    xmp = Packet()
    for name, (kind, *older) in _OLDER_FIELDS.items():
        tag = next((tag for tag in older if any(map(readable, tags.get(tag, ())))), "")
        if name in but or not (texts := [*filter(None, map(readable, tags.get(tag, ())))]):
            continue
        if UNREADABLE in "".join(texts) or NOT_XML.search("".join(texts)):
            if tag.startswith("IPTC:") and UNREADABLE in "".join(texts):  # in EXIF, such bytes are a camera's
                raise unknown_encoding(tag)
        elif kind:
            xmp = xmp.with_items(name, kind, [Item(text, DEFAULT_LANGUAGE * (kind == "Alt")) for text in texts])
        else:
            xmp = xmp.with_text(name, texts[0])
    return xmp
