"""The general English words that a photo is scored against. keywords.txt lists them."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Keyword(NamedTuple):
    kind: str  # the everyday word for it, such as "dog" for "beagle"; most words are their own
    is_thing: bool  # and not a place, a person or an activity


@cache
def general_keywords() -> dict[str, Keyword]:
    keywords, is_thing = {}, False
    for line in (files(__package__) / "keywords.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            is_thing = line == "[things]"
        elif line and not line.startswith("#"):
            kind, _, listed = line.rpartition(": ")
            for word in filter(None, [kind, *listed.split(", ")]):
                keywords[word] = Keyword(kind or word, is_thing)
    return keywords
