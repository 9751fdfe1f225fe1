"""A sidecar that holds nothing but our own fields. It needs no merging, and ExifTool would slow a renewal down."""

from xml.sax.saxutils import escape

from ..data.metadata.reading import TIFF_DESCRIPTION
from ..data.metadata.texts import HIERARCHY, SUBJECT, TAGS_LIST, Texts

_PACKET = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about=""
    xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:digiKam="http://www.digikam.org/ns/1.0/"
    xmlns:Iptc4xmpCore="http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/"
    xmlns:lr="http://ns.adobe.com/lightroom/1.0/"
    xmlns:neighbourcap="urn:neighbourcap:xmp/1/"
    xmlns:tiff="http://ns.adobe.com/tiff/1.0/"
    xmlns:xmp="http://ns.adobe.com/xap/1.0/">
{}  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>
"""


def plain_xmp(texts: Texts) -> str:
    fields = {
        "dc:description": _default_language(texts.caption),
        "tiff:ImageDescription": _default_language(texts.copies.get(TIFF_DESCRIPTION, "")),
        "Iptc4xmpCore:AltTextAccessibility": _default_language(texts.alt_text),
        "dc:subject": _list("Bag", texts.keyword_lists.get(SUBJECT, ())),
        "lr:hierarchicalSubject": _list("Bag", texts.keyword_lists.get(HIERARCHY, ())),
        "digiKam:TagsList": _list("Seq", texts.keyword_lists.get(TAGS_LIST, ())),
        "xmp:Rating": _text(texts.rating),
        "neighbourcap:Written": _text(texts.mark.dumps() if texts.mark else ""),
    }
    return _PACKET.format("".join(f"   <{name}>{value}</{name}>\n" for name, value in fields.items() if value))


def _text(text: str) -> str:
    return escape(text, {"\r": "&#13;"})


def _default_language(text: str) -> str:
    return text and f'<rdf:Alt><rdf:li xml:lang="x-default">{_text(text)}</rdf:li></rdf:Alt>'


def _list(kind: str, words: tuple[str, ...]) -> str:
    items = "".join(f"<rdf:li>{_text(word)}</rdf:li>" for word in words)
    return items and f"<rdf:{kind}>{items}</rdf:{kind}>"
