"""The sink behind `--sidecar` and `--embed`: what each photo's files should get, and what they keep."""

import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Self

from tqdm import tqdm

from ..data.metadata.texts import HIERARCHY, TAGS_LIST, Mark, Texts
from ..errors import ImageError, SettingError, unknown_choice
from ..storage import digest_json
from ..text.caption_limits import MAX_CAPTION_CHARACTERS
from .inputs import Input
from .merging import inheriting, marked, with_caption, with_our_keywords, with_own_keywords
from .photo_places import PhotoPlaces, Target
from .sink import Row
from .text_sidecar import TextSidecar
from .xmp_places import XmpSidecar

logger = logging.getLogger(__name__)

SIDECARS = ("xmp", "txt", "caption")
IF_CAPTIONED = ("skip", "append", "replace")
_BY_HAND = "hand"
_MAX_PREFIX_CHARACTERS = 1000
_WRITERS = 4  # they mostly wait, for the disk or for ExifTool


@dataclass(frozen=True)
class PhotoText:
    caption: str  # without the prefix
    keywords: list[str]
    is_ours: bool  # we wrote all of it, and nobody has edited it
    as_stored: str = field(default="", compare=False, repr=False)


def keywords_of(row: Row) -> list[str]:
    """Taught names come first."""
    return _distinct([*(each["name"] for each in row.get("names") or ()), *(row.get("keywords") or ())])


def _distinct(keywords: Iterable[str]) -> list[str]:
    first: dict[str, str] = {}
    for word in filter(None, (" ".join(word.split()) for word in keywords)):
        first.setdefault(word.casefold(), word)
    return list(first.values())


class PhotoTexts:
    """Nothing is shared between photos, so threads and processes may write different ones side by side."""

    def __init__(
        self,
        sidecar: str | None = None,
        embed: bool = False,
        keywords: bool = False,
        prefix: str = "",
        if_captioned: str = "skip",
        renew: bool = False,
        strict: bool = False,
    ) -> None:
        if sidecar is not None and sidecar not in SIDECARS:
            raise unknown_choice("sidecar", sidecar, SIDECARS)
        if if_captioned not in IF_CAPTIONED:
            raise unknown_choice("if_captioned", if_captioned, IF_CAPTIONED)
        if len(prefix) > _MAX_PREFIX_CHARACTERS or any(map(_is_unwritable, prefix)):
            raise SettingError(
                f"The prefix must be one line of text, of at most {_MAX_PREFIX_CHARACTERS:,} characters."
            )
        self.prefix = f"{prefix.strip()} ".lstrip()
        self.source = ""  # a digest of the captioner, by which `replace` knows its own work
        self.failed: set[str] = set()  # the paths of the inputs that `store` had to skip
        self._keywords, self._mode, self._renew, self._strict = keywords, if_captioned, renew, strict
        self._places = PhotoPlaces(sidecar, embed)
        self._writers = ThreadPoolExecutor(_WRITERS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writers.shutdown(cancel_futures=True)
        self._places.close()

    def holds(self, item: Input) -> bool:
        return not any(self._wants_caption(each) or self._wants_keywords(each) for each in self._places.targets(item))

    def store(self, results: Sequence[tuple[Input, Row]]) -> None:
        for (item, _), job in [(result, self._writers.submit(self._store, *result)) for result in results]:
            try:
                job.result()
            except ImageError as error:
                if self._strict:
                    raise
                self.failed.add(item.path)
                with tqdm.external_write_mode():
                    logger.warning("Skipped. %s", error)

    def read(self, item: Input) -> PhotoText | None:
        """The photo's caption. If its files differ, it is one that a person wrote."""
        found = [texts for each in self._places.targets(item) for texts in _with_captions(each)]
        if (texts := max(found, key=lambda texts: bool(texts.own_words), default=None)) is None:
            return None
        return PhotoText(texts.caption.removeprefix(self.prefix), texts.keywords, not texts.own_words, texts.caption)

    def write_by_hand(self, item: Input, caption: str, keywords: Sequence[str] | None = None) -> None:
        """Store a person's caption, which no later run replaces. Without `keywords`, those stay as they are."""
        if not 0 < len(caption.strip()) <= MAX_CAPTION_CHARACTERS:
            raise SettingError(f"A caption must have between 1 and {MAX_CAPTION_CHARACTERS:,} characters.")
        caption = "".join(" " if _is_unwritable(each) and each != "\n" else each for each in caption).strip()
        self._set(item, self.prefix + caption.removeprefix(self.prefix), keywords, is_ours=False)

    def restore(self, item: Input, previous: PhotoText | None) -> None:
        """Go back to what `read` gave."""
        if previous:
            self._set(item, previous.as_stored or self.prefix + previous.caption, previous.keywords, previous.is_ours)
            return
        for target in self._places.targets(item):
            if target.texts.caption:
                emptied = with_caption(target.texts, "", "")
                target.write(emptied if emptied.mark and emptied.mark.keywords else replace(emptied, mark=None))

    def _set(self, item: Input, caption: str, keywords: Sequence[str] | None, is_ours: bool) -> None:
        for target in self._places.targets(item):
            new = with_caption(_start(target, keywords is not None), caption, caption.removeprefix(self.prefix))
            new = marked(new, words=len(caption.split()) * is_ours, mode="" if is_ours else _BY_HAND)
            if keywords is not None:
                new = with_own_keywords(new, _distinct(keywords))
            target.write(marked(new, suffix=target.photo.suffix))

    def _wants_caption(self, target: Target) -> bool:
        texts, mark = target.texts, target.texts.mark or Mark()
        if texts.is_unedited:
            return self._renew or (self._mode == "replace" and (mark.mode, mark.source) != ("replace", self._source))
        if self._mode == "skip":
            return not target.own_words
        # We append or replace once. What a person does after that is a correction.
        return not (texts.caption and mark.mode in (self._mode, _BY_HAND))

    def _wants_keywords(self, target: Target) -> bool:
        ours = (target.texts.mark or Mark()).keywords
        return self._keywords and (target.texts.is_unedited if ours is None else self._renew)

    @property
    def _source(self) -> str:
        return digest_json([self.source, self.prefix])[:16] if self._mode == "replace" else ""

    def _store(self, item: Input, row: Row) -> None:
        # All are decided before any is written, or the first one's new text would sway the others.
        changes = [(target, self._merged(target, row)) for target in self._places.targets(item)]
        for target, new in changes:
            target.write(new)

    def _merged(self, target: Target, row: Row) -> Texts:
        wants_caption = self._wants_caption(target)
        if not wants_caption and not self._wants_keywords(target):
            return target.texts
        new = _start(target, self._keywords)
        if wants_caption:
            new = self._captioned(new, target, row["caption"].removeprefix(self.prefix).strip())
        if self._keywords:
            new = with_our_keywords(new, keywords_of(row))
        return new if new == target.texts else marked(new, suffix=target.photo.suffix)

    def _captioned(self, texts: Texts, target: Target, caption: str) -> Texts:
        theirs, ours = "" if self._mode == "replace" else target.own_words, self.prefix + caption
        if caption in theirs:
            return marked(with_caption(texts, theirs, caption), words=0, mode=self._mode)
        # Training tools read a text file's first line, or take each line for a caption of its own.
        gap = " " if isinstance(target.place, TextSidecar) else "\n"
        new = with_caption(texts, f"{theirs}{gap}{ours}".strip(), caption)
        is_renewal = target.texts.is_unedited and self._mode != "replace"
        return marked(
            new, words=len(ours.split()), **{} if is_renewal else {"mode": self._mode, "source": self._source}
        )


def _start(target: Target, gets_keywords: bool) -> Texts:
    texts = target.texts
    is_first_list = gets_keywords and not texts.keyword_lists.keys() & {HIERARCHY, TAGS_LIST}
    if isinstance(target.place, XmpSidecar) and (not texts.caption or is_first_list):
        return inheriting(texts, target.others)
    return texts


def _with_captions(target: Target) -> list[Texts]:
    return [target.texts] if target.texts.caption else [texts for texts in target.others if texts.caption]


def _is_unwritable(character: str) -> bool:
    return character < " " or "\ud800" <= character <= "\udfff"
