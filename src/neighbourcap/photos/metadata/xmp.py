"""An XMP packet that is edited as text. All other properties keep their bytes, since phones match some as text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from ...storage import digest_json

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "xml": "http://www.w3.org/XML/1998/namespace",
    "crs": "http://ns.adobe.com/camera-raw-settings/1.0/",
    "darktable": "http://darktable.sf.net/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "neighbourcap": "urn:neighbourcap:xmp/1/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
}
DEFAULT_LANGUAGE = "x-default"
NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_PREFIXES = {uri: prefix for prefix, uri in NAMESPACES.items()}
_ATTRIBUTE = re.compile(rb"""\s+([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")
_START_TAG = re.compile(rb"<([^\s/>]+)(?:%b)*\s*/?>" % _ATTRIBUTE.pattern)
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}">
  <rdf:Description rdf:about="">
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()


class Item(NamedTuple):
    text: str
    language: str = ""


@dataclass
class _Node:
    """An element, or an attribute that stands for one. Its places are in bytes."""

    name: str  # `dc:title` in one of `NAMESPACES`, and otherwise `uri}name`
    tag: str  # as it is written
    scope: dict[str, str]  # the namespaces that are declared, by prefix
    start: int
    inside: int
    end: int = 0
    text: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["_Node"] = field(default_factory=list)

    def walk(self) -> Iterator["_Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Packet:
    """Raises `ValueError` for what isn't XMP in UTF-8. An edit gives a new packet."""

    def __init__(self, content: bytes = _EMPTY) -> None:
        self.content, root = content, _parse(content)
        if not (graphs := [node for node in root.walk() if node.name == "rdf:RDF"]):
            raise ValueError("it isn't valid XMP (it has no rdf:RDF)")
        self._graph, self._properties = graphs[0], dict[str, list[_Node]]()
        for subject in (subject for graph in graphs for subject in graph.children):
            for node in (*self._attributes(subject), *subject.children):
                self._properties.setdefault(node.name, []).append(node)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Packet) and self.content == other.content

    def __iter__(self) -> Iterator[str]:
        return iter(self._properties)

    def items(self, name: str) -> list[Item]:
        """A list's items, a text's languages, or a plain property's one value."""
        nodes = [item for node in self._properties.get(name, ()) for item in _items_of(node)]
        return [Item("".join(each.text for each in node.walk()), node.attributes.get("xml:lang", "")) for node in nodes]

    def text(self, name: str) -> str:
        return next((item.text for item in self.items(name)), "")

    def records(self, name: str) -> list[dict[str, str]]:
        """The fields of each item of the outermost list in a property, by their bare names. A plain item's is ""."""
        nodes = (each for node in self._properties.get(name, ()) for each in node.walk())
        found = next((node for node in nodes if node.name in ("rdf:Bag", "rdf:Seq")), None)
        return list(map(_fields_of, found.children if found else self._properties.get(name, ())))

    def digest(self, name: str) -> str:
        """Of what a property says, in whichever layout a program has saved it. Empty if there is none."""
        nodes = [each for node in self._properties.get(name, ()) for each in node.walk()]
        said = [pair for node in nodes for pair in ((node.name, node.text), *node.attributes.items())]
        values = sorted((name, text.strip()) for name, text in said if text.strip() and name != "rdf:parseType")
        return digest_json(values)[:8] if nodes else ""

    def with_items(self, name: str, kind: str, items: Sequence[Item]) -> "Packet":
        """`kind` is "Alt", "Bag" or "Seq", unless the property has another already."""
        old = self._properties.get(name, [])
        if any(item.children or item.attributes.keys() - {"xml:lang"} for node in old for item in _items_of(node)):
            raise ValueError(f"its {name} has notes on single items, which would be lost")
        kind = next((child.name for node in old for child in node.children), f"rdf:{kind}")
        languages = (language and f" xml:lang={quoteattr(language)}" for _, language in items)
        lines = (f"<rdf:li{tag}>{_escaped(item.text)}</rdf:li>" for tag, item in zip(languages, items, strict=True))
        return self._with(name, f"<{name}><{kind}>{''.join(lines)}</{kind}></{name}>", NAMESPACES)

    def with_text(self, name: str, text: str) -> "Packet":
        return self._with(name, f"<{name}>{_escaped(text)}</{name}>", NAMESPACES)

    def with_copy(self, name: str, source: "Packet") -> "Packet":
        node = source._properties[name][0]
        element = source.content[node.start : node.end].decode()
        if not element.startswith("<"):
            element = f"<{node.tag}>{_escaped(node.text)}</{node.tag}>"
        return self._with(name, element, node.scope)

    def without(self, name: str) -> "Packet":
        content = self.content
        for node in sorted(self._properties.get(name, ()), key=lambda node: -node.start):
            content = content[: node.start].rstrip() + content[node.end :]
        return self if content is self.content else Packet(content)

    def _with(self, name: str, element: str, namespaces: dict[str, str]) -> "Packet":
        """It joins the first rdf:Description. Android looks for a Motion Photo's marker in every one that it meets."""
        subject, old = next(iter(self._graph.children), self._graph), self._properties.get(name, [])
        if len(old) == 1 and any(old[0] is child for child in subject.children):
            declared = _declared(element, namespaces, subject)
            return Packet(self.content[: old[0].start] + declared + self.content[old[0].end :])
        packet = self.without(name)
        if not packet._graph.children:
            packet = packet._adding(packet._graph, '<rdf:Description rdf:about=""/>', NAMESPACES)
        return packet._adding(packet._graph.children[0], element, namespaces)

    def _adding(self, parent: _Node, element: str, namespaces: dict[str, str]) -> "Packet":
        added = b"\n   " + _declared(element, namespaces, parent)
        if parent.inside == parent.end:  # it closes itself
            opened = self.content[: parent.end - 2] + b">"
            return Packet(opened + added + f"</{parent.tag}>".encode() + self.content[parent.end :])
        at = parent.children[-1].end if parent.children else parent.inside
        return Packet(self.content[:at] + added + self.content[at:])

    def _attributes(self, subject: _Node) -> Iterator[_Node]:
        for found in _ATTRIBUTE.finditer(self.content, subject.start, subject.inside):
            prefix, _, local = (tag := found[1].decode()).partition(":")
            name = _named(f"{subject.scope.get(prefix)}}}{local}")
            if name in subject.attributes and not name.startswith("rdf:"):
                yield _Node(name, tag, subject.scope, found.start(1), 0, found.end(), subject.attributes[name])


def _declared(element: str, namespaces: dict[str, str], parent: _Node) -> bytes:
    """With the namespaces that it uses and `parent` lacks."""
    opening, used = re.split(r"[\s/>]", element, maxsplit=1)[0], set(re.findall(r"[<\s]([\w.-]+):", element)) - {"xml"}
    declarations = "".join(
        f" xmlns:{prefix}={quoteattr(uri)}"
        for prefix, uri in namespaces.items()
        if prefix in used and parent.scope.get(prefix) != uri and f"xmlns:{prefix}=" not in element.partition(">")[0]
    )
    return f"{opening}{declarations}{element.removeprefix(opening)}".encode()


def _parse(content: bytes) -> _Node:
    parser, stack, declared = expat.ParserCreate("utf-8", "}"), [_Node("", "", {}, 0, 0)], dict[str, str]()

    def start(name: str, attributes: dict[str, str]) -> None:
        tag = _START_TAG.match(content, parser.CurrentByteIndex)
        if tag is None or len(stack) > 100:
            raise ValueError("it isn't valid XMP")
        node = _Node(_named(name), tag[1].decode(), stack[-1].scope | declared, *tag.span())
        node.attributes = {_named(name): value for name, value in attributes.items()}
        declared.clear()
        stack[-1].children.append(node)
        stack.append(node)

    def end(_: str) -> None:
        node = stack.pop()
        node.end = node.inside
        if not content.endswith(b"/>", 0, node.inside):
            node.end = content.index(b">", parser.CurrentByteIndex) + 1

    def text(part: str) -> None:
        stack[-1].text += part

    def doctype(*_: object) -> None:
        raise ValueError("it isn't valid XMP (it has a DOCTYPE)")

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, text
    parser.StartNamespaceDeclHandler = lambda prefix, uri: declared.update({prefix or "": uri})
    parser.StartDoctypeDeclHandler, parser.buffer_text = doctype, True
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise ValueError(f"it isn't valid XMP ({error})") from None
    return stack[0]


def _named(name: str) -> str:
    uri, _, local = name.rpartition("}")
    return f"{_PREFIXES[uri]}:{local}" if uri in _PREFIXES else name


def _items_of(node: _Node) -> list[_Node]:
    return [item for container in node.children for item in container.children] if node.children else [node]


def _fields_of(item: _Node) -> dict[str, str]:
    """A structure has three layouts: its fields are attributes, are elements, or are those of an rdf:Description."""
    item = next((child for child in item.children if child.name == "rdf:Description"), item)
    children = {
        child.name: next((each.text for each in child.walk() if each.text.strip()), "") for child in item.children
    }
    fields = {
        name.partition("}")[2]: text.strip() for name, text in (item.attributes | children).items() if "}" in name
    }
    return fields or {"": item.text}


def _escaped(text: str) -> str:
    return escape(NOT_XML.sub(" ", text), {"\r": "&#13;"})
