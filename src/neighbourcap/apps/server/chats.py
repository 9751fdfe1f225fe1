"""What a chat asks about: the photos of its latest turn, without those that are only there for reference."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_REFERENCE = re.compile(r"\b(for|as) (a |your )?reference\b|\breference (photo|image|picture)", re.IGNORECASE)
_GREETING = re.compile(r"\W*((say )?(hi|hello|hey)|ping|test(ing)?)( there| world)?\W*", re.IGNORECASE)


class Said(NamedTuple):
    role: str | None
    text: str
    photos: Sequence[str]


def asked_photos(chat: Iterable[Said]) -> list[str]:
    """A chat sends its earlier turns again. Clients put their reference photos before the real one, or after it."""
    turns: list[list[Said]] = [[]]
    for message in chat:
        if message.role == "assistant":
            turns.append([])
        turns[-1].append(message)
    turn = next((turn for turn in reversed(turns) if any(message.photos for message in turn)), [])
    real: list[str] = []
    for message in turn:
        if not _REFERENCE.search(message.text):
            real += message.photos
        elif real and not message.photos:  # it announces the messages that follow
            break
    return real or [photo for message in turn for photo in message.photos]


def asked_prompt(chat: Sequence[Said]) -> str:
    """The system's instructions, and the user's words since the last answer."""
    start = max((at + 1 for at, message in enumerate(chat) if message.role == "assistant"), default=0)
    said = [message for at, message in enumerate(chat) if at >= start or message.role in ("system", "developer")]
    return "\n".join(filter(None, (message.text.strip() for message in said)))


def is_greeting(chat: Sequence[Said]) -> bool:
    """How clients test a connection. Any other text without a photo is refused, lest the answer become a caption."""
    return bool(chat and _GREETING.fullmatch(chat[-1].text[:100]))
