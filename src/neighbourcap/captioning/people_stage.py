"""The last change to a caption: the people whom the photo's owner has tagged go in. No writer hears of them."""

import regex

from ..text.normalising import tidy_caption
from ..text.people import LIST_START, with_people
from ..text.stand_ins import without_stand_ins
from .reader import Reading
from .settings import Settings
from .text_stage import Caption


def with_tagged(caption: Caption, reading: Reading, settings: Settings) -> Caption:
    people, banned = reading.image.people, {word.casefold() for word in settings.banned_words}
    names = [name for name in people.names if settings.use_names and banned.isdisjoint(_words_of(name))]
    text, is_whole = without_stand_ins(caption.text, names)
    pets = {each.name.text.casefold() for each in reading.names}  # which some tools tag as they do people
    # A correction stays as it was typed, until someone in it is tagged otherwise.
    if (others := [name for name in names if name.casefold() not in pets]) and not (
        "correction" in caption.changes and is_whole
    ):
        are_all = len(names) == len(people.names) and not people.has_others
        kept = len(tidy_caption(settings.text))
        text = with_people(text, others, are_all=are_all, may_be_pets=people.may_be_pets, kept=kept)
    if text != caption.text and len(text) > (settings.max_characters or len(text)):
        text = without_stand_ins(caption.text, ())[0]
    return caption if text == caption.text else caption._replace(text=text, changes=(*caption.changes, "people"))


def claimed(caption: Caption, reading: Reading) -> str:
    """What the check of words may judge. It would take Rose for a flower."""
    names = reading.image.people.names
    return regex.sub(r"\L<names>", "", caption.text, names=[*names, LIST_START]) if names else caption.text


def _words_of(name: str) -> set[str]:
    return {name.casefold(), *regex.findall(r"\w+", name.casefold())}
