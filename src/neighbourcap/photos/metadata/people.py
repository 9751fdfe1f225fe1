"""The people whom the owner has tagged in a photo, in the spellings of the usual photo tools."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ...storage import digest_json
from .fields import plain

_IPTC = "http://iptc.org/std/Iptc4xmpExt/2008-02-29/}"
REGIONS = (
    "http://www.metadataworkinggroup.com/schemas/regions/}Regions",
    "http://ns.microsoft.com/photo/1.2/}RegionInfo",
    "http://ns.acdsee.com/regions/}Regions",
)
NAME_LISTS = (
    f"{_IPTC}PersonInImage",
    f"{_IPTC}PersonInImageWDetails",
    "http://ns.iview-multimedia.com/mediapro/1.0/}People",
    "http://ns.microsoft.com/expressionmedia/1.0/}People",
)
OTHER_TREES = (  # beside Lightroom's and digiKam's
    "http://ns.microsoft.com/photo/1.0/}LastKeywordXMP",
    "http://ns.microsoft.com/photo/1.0}LastKeywordXMP",
    "http://ns.iview-multimedia.com/mediapro/1.0/}CatalogSets",
    "http://ns.microsoft.com/expressionmedia/1.0/}CatalogSets",
)
_LONGEST_NAME = 100


def _one_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"[\W_\d]*(?:{'|'.join(words.split())})[\W_\d]*", re.IGNORECASE)


# Tools translate the root of the tree, and their names for a face that nobody has named.
_ROOT = _one_of(r"""
    people persons? who faces names personen menschen leute personnes gens persone personas gente pessoas persones
    mensen personer människor henkilöt ihmiset osoby ludzie lidé ľudia emberek személyek persoane kişiler люди
    άτομα 人物 人 人々 사람 인물
""")
_NO_NAME = _one_of(r"""
    unknown(\sperson|\sface)? unconfirmed ignored? unnamed(\sperson)? no\sname face person f{16} [0-9a-f]{16}
    unbekannt unbestätigt ignoriert inconnue?s? non\sconfirmée?s? ignorée?s? sconosciut[oi] non\sconfermat[oi]
    ignorat[oi] desconocid[oa]s? (sin\sconfirmar|no\sconfirmad[oa]s?) ignorad[oa]s? desconhecid[oa]s?
    (não\sconfirmad[oa]s?|por\sconfirmar) onbekend (onbevestigd|niet\sbevestigd) genegeerd okänd obekräftad
    ignorerad nieznan[ey] niepotwierdzon[ey] z?ignorowan[ey] неизвестн\w+ не\s?подтвержд\w+ игнор\w+
    未知 未确认 已?忽略 不明 未確認 無視
""")
# A tree of people also holds groups, and stock agencies' words for who is shown.
_NOT_ONE_PERSON = _one_of(r"""
    family families friends? relatives colleagues co-?workers neighbou?rs others? strangers? work school groups? crowds?
    couples? portraits? selfies? m[ae]n wom[ae]n boys? girls? bab(y|ies) child(ren)? kids? adults? teen(ager)?s?
    seniors? males? females? parents grandparents familie freunde kinder kollegen famille amis enfants famiglia amici
    familia família amigos vrienden
""")
_NOT_OF_NAMES = _one_of(r"""
    ages? age\sgroups? gender emotions? expressions? occupations? professions? activit(y|ies) actions? poses?
    body(\sparts)? clothing ethnicity number(\sof\speople)? relationships? photographers?
""")
_PETS = _one_of("pets? animals? dogs? cats? haustiere tiere animaux mascotas animali")


class People(NamedTuple):
    names: tuple[str, ...] = ()
    has_others: bool = False  # a tool has found a face that has no name
    may_be_pets: bool = False  # Google Photos lists pets among its people

    def in_source(self, source: str) -> str:
        """The digest of what a caption was made from, so that other tags call for a renewal."""
        return source + digest_json([sorted(self.names), *self[1:]])[:8] if source and self.names else source


NOBODY = People()


def people_of(
    regions: Sequence[Mapping[str, str]], listed: Iterable[str], keywords: Iterable[str], exported: Iterable[str]
) -> People:
    """From the fields of each region, from plain lists of names, from keywords' paths, and from Takeout's names."""
    faces = [each for each in regions if each.get("Type", "Face").casefold() == "face"]
    named = [_name_of(face) for face in faces]
    paths = [path_of(keyword) for keyword in keywords]
    pets = {name.casefold() for name in pets_of(regions)}
    pets |= {path[-1].casefold() for path in paths if any(map(_PETS.fullmatch, path[:-1]))}
    sources = [named, list(listed), _leaves(paths)]
    has_others = not all(map(_is_name, named))
    names = _merged(sources, pets)
    if names or not (names := _merged([exported], pets)):  # tags in XMP are newer than an export
        return People(names, has_others) if names else NOBODY
    return People(names, len(faces) > len(names), may_be_pets=True)


def pets_of(regions: Sequence[Mapping[str, str]]) -> list[str]:
    return [name for each in regions if each.get("Type", "").casefold() == "pet" and (name := _name_of(each))]


def path_of(keyword: str) -> list[str]:
    """Lightroom and darktable put a bar between a keyword's levels, and digiKam and Windows a slash."""
    return [plain(part) for part in keyword.split("|" if "|" in keyword else "/")]


def _name_of(region: Mapping[str, str]) -> str:
    is_confirmed = region.get("NameAssignType", "manual") == "manual"  # ACDSee stores its guesses too
    return plain(region.get("Name") or region.get("PersonDisplayName", "")) if is_confirmed else ""


def _is_name(text: str) -> bool:
    return len(text) <= _LONGEST_NAME and any(map(str.isalpha, text)) and not _NO_NAME.fullmatch(text)


def _leaves(paths: Sequence[list[str]]) -> list[str]:
    branches = {part for path in paths for part in path[:-1]}
    return [
        path[-1]
        for path in paths
        if any(map(_ROOT.fullmatch, path[:-1]))
        and not any(_NOT_OF_NAMES.fullmatch(part) or _NO_NAME.fullmatch(part) for part in path[1:])
        and not (path[-1] in branches or _NOT_ONE_PERSON.fullmatch(path[-1]) or _ROOT.fullmatch(path[-1]))
    ]


def _merged(sources: Iterable[Iterable[str]], pets: set[str]) -> tuple[str, ...]:
    """The "Anna" of one tool is the "Smith, Anna" of another. Within one tool's list they are two people."""
    found: dict[frozenset[str], str] = {}
    for source in sources:
        earlier = list(found)
        for name in (name for name in map(plain, source) if _is_name(name) and name.casefold() not in pets):
            words = frozenset(re.findall(r"\w+", name.casefold()))
            if not any(words <= other or other <= words for other in earlier):
                found.setdefault(words, name)
    return tuple(found.values())
