"""The words that a user steers with, in the forms in which they are given."""

from collections.abc import Sequence
from typing import Any

from ..errors import SettingError

Words = str | Sequence[str] | Sequence[Sequence[str]]


def steering_words(given: Words, banned: Words, images: int) -> tuple[list[list[str]], list[list[str]]]:
    """Each image's wanted and unwanted words, from one list for all images or one list for each."""
    wanted, unwanted = _per_image(given, images), _per_image(banned, images)
    for own in zip(wanted, unwanted, strict=True):
        if both := set(own[0]) & set(own[1]):
            raise SettingError(f"The attribute {min(both)!r} is given and banned.")
    return wanted, unwanted


def _per_image(words: Words, images: int) -> list[list[str]]:
    listed: Any = words.split(",") if isinstance(words, str) else words
    per_image = [listed] * images if all(isinstance(word, str) for word in listed) else listed
    if len(per_image) != images:
        raise SettingError(f"There are {images} images but {len(per_image)} lists of attributes.")
    return [list(dict.fromkeys(word.strip().lower() for word in own if word.strip())) for own in per_image]
