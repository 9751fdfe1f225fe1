"""Puts the names that were recognised into the finished caption."""

from typing import Any, ClassVar, Self

import numpy as np

from ...memory.retriever import Retrieved
from ...text.naming import Thing, mentions, with_names
from ...text.words import caption_words
from .guide import Guide, Request


class Names(Guide):
    """The model never reads a name, so it needs no tokens for one, and the name comes out as it was typed."""

    options: ClassVar[dict[str, Any]] = {"use_names": False}  # tokens can't hold them, so the pipeline turns it on

    def __init__(self, request: Request, retrieved: list[Retrieved]) -> None:
        self.retrieved, self.limit = retrieved, request.options["max_characters"] or np.inf
        self.prompts = request.text.texts(request.prompts)
        banned = request.options["banned_words"] or ()
        banned = [word.strip().casefold() for word in (banned.split(",") if isinstance(banned, str) else banned)]
        self.things = [
            [
                Thing(name.text, name.kind, name.also_called)
                for name in (each.name for each in image.names)
                if not any(word and mentions(name.text.casefold(), word) for word in banned)
            ]
            for image in retrieved
        ]

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        retrieved = (request.options["use_names"] and request.retrieved()) or []
        return cls(request, retrieved) if any(image.names for image in retrieved) else None

    def choose(self, image: int, texts: list[str], scores: np.ndarray, order: list[int]) -> list[int]:
        """A caption that has a place for the names goes before one that hasn't."""
        if self.retrieved[image].same_photo is not None:
            return order
        named = [self.reword(image, text) for text in texts]
        return sorted(order, key=lambda beam: -sum(mentions(named[beam], thing.name) for thing in self.things[image]))

    def reword(self, image: int, text: str) -> str:
        taught = self.retrieved[image].same_photo
        if not self.things[image] or (taught and caption_words(text) in map(caption_words, taught.captions)):
            return text
        named = with_names(text, self.things[image], len(self.prompts[image]))
        return named if len(named) <= self.limit else text
