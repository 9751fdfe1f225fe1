"""What a caption is asked to be, as one value that travels with the photos."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from ..errors import SettingError

REPORTS = ("attributes", "keywords")  # the reader's keywords stand in where a writer has none
EVIDENCE = frozenset(("neighbours", "familiarity", "confidence", "chances", "places", "words", "names", "changes"))
EVIDENCE |= {"writer", "failure"}
FEWEST_CHARACTERS, _LONGEST_PROMPT = 10, 20_000
_LANGUAGE = re.compile(r"[a-z]{2,3}(-[A-Z][a-z]{3})?(-([A-Z]{2}|\d{3}))?")


@dataclass(frozen=True)
class Settings:
    text: str = ""  # how a caption must begin
    prefix: str = ""  # goes before the finished caption, and no writer sees it
    prompt: str = ""  # a preset's name or the user's own words, for a writer that follows prompts
    language: str = ""  # a code such as "de" or "pt-BR", for such a writer
    use_names: bool = True
    max_characters: int | None = None
    banned_words: tuple[str, ...] = ()
    word_check: bool | None = None  # None for these two: as the reader's model has it
    neighbour_words: bool | None = None
    evidence: frozenset[str] = frozenset()
    generation: Mapping[str, Any] = field(default_factory=dict)  # the writer's own options, such as `num_beams`

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise SettingError("`text` is one string, with which every caption of the call begins.")
        if not isinstance(self.prompt, str) or len(self.prompt) > _LONGEST_PROMPT:
            raise SettingError(f"A prompt is one text of at most {_LONGEST_PROMPT:,} characters.")
        if self.language and not _LANGUAGE.fullmatch(str(self.language)):
            raise SettingError(f"--language takes a code such as de or pt-BR, and not {str(self.language)[:40]!r}.")
        if (most := self.max_characters) is not None and (not isinstance(most, int) or most < FEWEST_CHARACTERS):
            raise SettingError(f"max_characters must be a whole number of at least {FEWEST_CHARACTERS}, not {most}.")

    @property
    def is_english(self) -> bool:
        """Unless another language was asked for."""
        return self.language.partition("-")[0] in ("", "en")

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """From the pipeline's keywords."""
        rest = dict(keywords)
        evidence = frozenset(key.removeprefix("return_") for key in keywords if _is_evidence(key) and rest.pop(key))
        own = {each.name: value for each in fields(cls) if (value := rest.pop(each.name, None)) is not None}
        banned = own.pop("banned_words", ())
        words = filter(None, map(str.strip, banned.split(",") if isinstance(banned, str) else banned))
        return replace(cls(**own), banned_words=tuple(words), evidence=evidence, generation=rest)


def _is_evidence(keyword: str) -> bool:
    """Anything but `EVIDENCE` is one of the writer's reports."""
    return keyword.startswith("return_") and keyword != "return_dict_in_generate"
