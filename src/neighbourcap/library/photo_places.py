"""The files that get one photo's caption, and those that only show whether it has one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..data.metadata.exiftool import ExifTool
from ..data.metadata.texts import Texts
from ..errors import ImageError, SettingError
from .inputs import Input
from .place import Place
from .replacing import left_alone, version_of
from .sidecar_names import Names, SidecarNames, is_raw
from .text_sidecar import TextSidecar
from .xmp_places import EMBEDDABLE_SUFFIXES, InsidePhoto, XmpSidecar


@dataclass
class Target:
    """One place as it is now. Making it raises `ImageError` for a file that must be left alone."""

    place: Place
    photo: Path
    witnesses: list[Place]  # the photo's other places of the same kind, which may hold a person's words

    def __post_init__(self) -> None:
        with left_alone(self.place.path):
            self.version = version_of(self.place.path)
            self.texts = self.place.read(self.version)

    @cached_property
    def others(self) -> list[Texts]:
        """Read only when needed, as looking into a photo takes milliseconds."""
        return [Target(place, self.photo, []).texts for place in self.witnesses if place != self.place]

    @property
    def own_words(self) -> str:
        """What a person has written about the photo: here, or if this place is empty, in another."""
        if self.texts.caption:
            return self.texts.own_words
        return next((texts.own_words for texts in self.others if texts.own_words), "")

    def write(self, new: Texts) -> None:
        if new != self.texts:
            with left_alone(self.place.path):
                self.place.write(self.texts, new, self.version)


class PhotoPlaces:
    def __init__(self, sidecar: str | None, embed: bool) -> None:
        self._sidecar, self._embed, self._names = sidecar, embed, SidecarNames()
        self._tool = ExifTool("--embed" if embed else "--sidecar xmp") if embed or sidecar == "xmp" else None

    def targets(self, item: Input) -> list[Target]:
        if item.locator and (self._sidecar or self._embed):
            raise SettingError(f"--sidecar and --embed are for photos, and {item.path} holds regions.")
        files = [item.file, *item.companions]
        with left_alone(item.file):
            return [*self._text_targets(files), *(self._xmp_targets(files, self._tool) if self._tool else ())]

    def close(self) -> None:
        if self._tool:
            self._tool.close()

    def _text_targets(self, files: list[Path]) -> list[Target]:
        if self._sidecar in (None, "xmp"):
            return []
        own, shared = _settled(self._names.text(files, f".{self._sidecar}"), files, TextSidecar)
        return [Target(place, files[0], [*own, *shared]) for place in own]

    def _xmp_targets(self, files: list[Path], tool: ExifTool) -> Iterator[Target]:
        written: dict[Place, Path] = {}
        sidecars: list[Place] = []
        for file in files:
            own, shared = _settled(self._names.xmp(file, files), files, lambda path: XmpSidecar(path, tool))
            sidecars += own + shared
            # A RAW file is never changed. Lightroom does the same: it embeds in a JPEG, and gives a RAW a sidecar.
            if self._sidecar == "xmp" or is_raw(file):
                written |= {place: file for place in own if place not in written}
            if self._embed and file.suffix.lower() in EMBEDDABLE_SUFFIXES:
                written[InsidePhoto(file, tool)] = file
        if not written:
            raise ImageError(f"{files[0]} is of a kind that can't hold a caption. Use --sidecar xmp.")
        witnesses = [*dict.fromkeys(sidecars), *(InsidePhoto(file, tool) for file in files)]
        return (Target(place, file, witnesses) for place, file in written.items())


def _settled(names: Names, files: list[Path], kind: Callable[[Path], Place]) -> tuple[list[Place], list[Place]]:
    """A sidecar that we wrote before a namesake arrived stays with the photo that it was written for."""
    own, shared = [kind(path) for path in names.own], []
    for place in map(kind, names.shared):
        mark = Target(place, files[0], []).texts.mark
        if not (mark and mark.suffix):
            shared.append(place)
        elif mark.suffix in (file.suffix for file in files):
            own = [*(each for each in own if each.path.exists()), place]
    return own, shared
