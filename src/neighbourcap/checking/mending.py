"""The truer captions that a draft can become: with a word dropped or broadened, or cut short."""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache

import regex

from ..text.articles import article_for
from ..text.kinds import terms
from ..text.noun_phrases import NounPhrase, noun_phrases, subject_of
from .lexicon import COUNTS, FRAMES, plural_of
from .sight import Judged, Sight

_UNCOUNTED = terms("""
    food water furniture clothing equipment artwork jewelry fruit meat seafood bread pasta candy luggage grass snow
    sand ice produce machinery hardware footwear silverware trash lace fabric soil scenery vegetation weather sport
    sushi rice yarn wool cheese soup coffee tea wine beer juice milk graffiti fog smoke moss lightning text broccoli
    calligraphy handwriting mahjong chess architecture traffic laundry lettuce spaghetti ivy seaweed coral gravel hay
""")
# Verbs that can end a caption, and those that need a place after them. Neither needs an object.
_ACTIVITIES = terms("""
    sleeping running swimming jumping grazing skiing surfing snowboarding skateboarding smiling posing dancing hiking
    flying playing sailing crawling blooming
""")
_NEEDS_NO_OBJECT = _ACTIVITIES | terms("""
    sitting standing lying laying resting walking floating growing perched parked hanging traveling driving moving
    riding flowing leaning docked moored displayed stopped gathered
""")
_LIKENESSES, _LIKENESS_FROM = {"stuffed animal": "stuffed", "toy": "toy", "figurine": "toy"}, 0.35
_SAYS_LIKENESS = regex.compile(r"\b(?:toy|stuffed|plush|teddy|figur|statue|rubber|plastic)")
_GROUNDS = terms("grass water snow sand ice")
_BUNCHED = terms("bananas grapes flowers keys people children men women sheep")
_CONTAINERS = terms("plate bowl cup glass vase box basket bottle jar statue painting drawing field map bouquet crowd")
_HANDLING = terms("holding carrying wearing eating using playing drinking reading")
_PLACING = regex.compile(r" (?:on|in|at|by|near|beside|under|with|next to|in front of)\b")
_ARTICLE = regex.compile(r"\b([Aa])n? (?=(\p{Ll}[\w-]*))")
_phrases = lru_cache(maxsize=1 << 12)(noun_phrases)
Edit = tuple[int, int, str]  # a span, and what takes its place


def alone(noun: str) -> str:
    """The shortest caption that names it."""
    words = noun if noun in _UNCOUNTED or article_for(noun) == "some" else f"{article_for(noun)} {noun}"
    return f"{words[0].upper()}{words[1:]}."


def tidied(text: str) -> str:
    """Without a number that nothing has counted, as in "a bunch of", and without slips such as "a grass"."""
    for phrase, frame in reversed(list(zip(_phrases(text), [None, *_phrases(text)], strict=False))):
        noun = text[phrase.start : phrase.end]
        if frame and frame.words in (("bunch",), ("pair",)) and frame.after == "of" and not phrase.determiner:
            is_one = not (phrase.words[-1] in _UNCOUNTED or phrase.words[-1].endswith("s") or phrase.is_plural)
            if frame.determiner == "a" and phrase.words[-1] not in _BUNCHED:
                words = f"{article_for(noun)} {noun}" if is_one else noun
                text = (
                    text[: frame.start] + (words if frame.start else words[0].upper() + words[1:]) + text[phrase.end :]
                )
        elif phrase.determiner == "a" and phrase.start and phrase.words[-1] in _GROUNDS:
            text = f"{text[: phrase.start]}the{text[phrase.start + 1 :]}"
    return text


def mended(text: str, sight: Sight, least: float) -> str:
    """Without the adjectives and verbs whose chance is below `least`, and with a broader noun for such a noun."""
    judged = sight.judge(text)
    if not (failing := [each for each in judged if each.chance is not None and each.chance < least]):
        return text
    edits: list[Edit] = []
    for phrase in _phrases(text):
        own = [each for each in judged if phrase.start <= each.claim.start < phrase.end]
        if any(each in failing for each in own):
            edits.append((phrase.start, phrase.end, _mended_phrase(text, phrase, own, sight, least)))
            failing = [each for each in failing if each not in own]
    for claim, _ in failing:
        if _PLACING.match(text, claim.end) and claim.text in _NEEDS_NO_OBJECT and claim.start:
            edits.append((claim.start - 1, claim.end, ""))
        elif claim.text in _HANDLING and regex.match(r" (?:an?|some|the) ", text[claim.end :]) and claim.start:
            edits.append((claim.start, claim.end, "with"))
    new = text
    for start, end, words in sorted(edits, reverse=True):
        new = new[:start] + words + new[end:]
    new = _ARTICLE.sub(lambda found: found[1] + "n" * (article_for(found[2].rstrip("s")) == "an") + " ", new)
    return new[:1].upper() + new[1:] if text[:1].isupper() else new


def _mended_phrase(text: str, phrase: NounPhrase, own: Sequence[Judged], sight: Sight, least: float) -> str:
    *modifiers, (head, chance) = own
    if head.end != phrase.end:
        return text[phrase.start : phrase.end]
    opening, noun = text[phrase.start : own[0].claim.start], text[head.start : head.end]
    kept = [each for each in modifiers if each.chance is None or each.chance >= least]
    # "Black and white" and "snow covered" stand or fall together.
    between = text[own[0].claim.start : head.start]
    if len(kept) < len(modifiers):
        is_joined = regex.search(r"\band\b|[,-]|\w \w+ed |filled", between)
        between = "" if is_joined else "".join(text[claim.start : claim.end] + " " for claim, _ in kept)
    if head.row is not None and chance is not None and chance < least:
        lineage = list(sight.lexicon.lineage(head.row))[1:]
        if (row := next((row for row in lineage if sight.true[row] >= least), None)) is not None:
            broader, is_plural = sight.lexicon.terms[row], head.text not in sight.lexicon.rows or phrase.is_plural
            still_fit = [claim for claim, _ in kept if sight.lexicon.is_colour(claim) or claim.text in COUNTS]
            between = "".join(text[claim.start : claim.end] + " " for claim in still_fit if between)
            if broader in _UNCOUNTED or article_for(broader) == "some":
                return ("the " if opening.lower() == "the " else "") + between + broader
            needs_article = not opening and not is_plural
            opening, noun = "a " if needs_article else opening, plural_of(broader) if is_plural else broader
    return opening + between + noun


def with_subject(text: str, row: int, sight: Sight) -> str:
    """With this noun for its subject, if the two are kin: "A toucan on a branch" from "A bird on a branch"."""
    lexicon, phrase = sight.lexicon, subject_of(list(_phrases(text)))
    head = next((claim for claim in lexicon.claims(text) if phrase and claim.end == phrase.end), None)
    if not phrase or not head or head.row is None or head.row == row or phrase.determiner not in ("a", "an"):
        return text
    if set(lexicon.lineage(row)).isdisjoint(list(lexicon.lineage(head.row))[:2]):
        return text
    words = alone(lexicon.terms[row])[:-1]
    return text[: phrase.start] + (words.lower() if phrase.start else words) + text[phrase.end :]


def as_likeness(text: str, sight: Sight) -> str:
    """ "A toy dog" for "A dog", where the photo's subject is a toy. The word "dog" passes the check either way."""
    lexicon, phrase = sight.lexicon, subject_of(_phrases(text))
    kind = max(_LIKENESSES, key=lambda word: sight.subject[lexicon.rows[word]])
    if sight.subject[lexicon.rows[kind]] < _LIKENESS_FROM or not phrase or phrase.determiner not in ("a", "an"):
        return text
    head = next((claim for claim in lexicon.claims(text) if claim.end == phrase.end), None)
    is_animal = head and head.row is not None and lexicon.rows["animal"] in lexicon.lineage(head.row)
    if not head or not is_animal or _SAYS_LIKENESS.search(text):
        return text
    return f"{text[: phrase.start + 1]} {_LIKENESSES[kind]} {text[head.start :]}"


@lru_cache(maxsize=1 << 12)
def shortened(text: str) -> list[str]:
    return list(_beginnings(text))


def _beginnings(text: str) -> Iterator[str]:
    """The text itself, and each beginning of it that is a whole phrase."""
    yield text
    stop, phrases = text[len(text.rstrip(".!")) :], _phrases(text)
    for phrase, following in itertools.zip_longest(phrases, phrases[1:]):
        rest = text[phrase.end : following.start if following else len(text)].rstrip(".!").split()
        is_open = phrase.before == "between" or (phrase.determiner in ("his", "her", "its", "their") and rest)
        is_inside = rest[:1] in (["'s"], ["of"]) and phrase.words[-1] not in _CONTAINERS
        is_inside |= phrase.determiner in ("a", "an") and phrase.words[-1] in _UNCOUNTED
        if phrase.words[-1] in FRAMES or is_open or is_inside or not (rest or following):
            continue
        yield text[: phrase.end] + stop
        if len(rest) > 1 and rest[0] in _ACTIVITIES:
            yield f"{text[: phrase.end]} {rest[0]}{stop}"
