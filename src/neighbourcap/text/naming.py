"""Putting a name in the place of its kind: "A brown dog lies on a sofa" becomes "Rex lies on a sofa"."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import regex

from .kinds import LIKENESSES, PAIRED, alike, is_living, kind_of, terms
from .noun_phrases import SINGLE, NounPhrase, is_verb, noun_phrases, subject_of

_TOY_WORDS = terms("toy stuffed plush")
_NOT_ALIVE = _TOY_WORDS | terms("ceramic porcelain wooden plastic metal stone rubber cartoon paper fake")
_PICTURES = LIKENESSES | terms("painting drawing poster shadow reflection")
_CONTAINERS = terms("cup mug bowl vase jar pot teapot pitcher jug basket bottle box plate bag glass can")
_RELATIVE = regex.compile(r" (?:that|which|who) ")
_FINITE = regex.compile(r"\b(?:is|are|has|sits|stands|lies|lays|looks|rests|sleeps|runs|walks|plays)\b")


class Thing(NamedTuple):
    name: str
    kind: str | None
    also_called: Sequence[str] = ()


class _Change(NamedTuple):
    start: int
    end: int
    text: str


def mentions(caption: str, name: str) -> bool:
    return regex.search(rf"(?<!\w){regex.escape(name)}(?!\w)", caption) is not None


def with_names(caption: str, things: Sequence[Thing], kept: int = 0) -> str:
    """Each name goes in once, and only where it is clear which words mean it. The first `kept` characters stay."""
    phrases, changes = noun_phrases(caption), list[_Change]()
    waiting = {thing.name: thing for thing in things if thing.kind and not mentions(caption, thing.name)}
    subject = subject_of(phrases)

    def kind(thing: Thing) -> str:
        return kind_of(str(thing.kind).lower().split())

    def is_alike(thing: Thing, phrase: NounPhrase) -> bool:
        kinds = alike(kind(thing))
        return phrase.kind in kinds or ("toy" in kinds and not _TOY_WORDS.isdisjoint(phrase.words))

    surest_first: list[Callable[[Thing, NounPhrase], bool]] = [
        lambda thing, phrase: phrase.kind == kind(thing),
        is_alike,
        lambda thing, phrase: phrase is subject and phrase.kind in thing.also_called,
    ]
    free = list(phrases)
    for means in surest_first:
        claims = {name: [phrase for phrase in free if means(thing, phrase)] for name, thing in waiting.items()}
        for name, claimed in claims.items():
            if not claimed or name not in waiting:
                continue
            rivals = [other for other, theirs in claims.items() if not set(theirs).isdisjoint(claimed)]
            if len(rivals) == 2:
                change = _both(caption, phrases, claimed, rivals)
            elif len(rivals) == len(claimed) == 1:
                change = _one(caption, phrases, claimed[0], waiting[name])
            else:
                change = None
            if change and change.start >= kept and all(_apart(change, other) for other in changes):
                changes.append(change)
            waiting = {other: thing for other, thing in waiting.items() if other not in rivals}
            free = [phrase for phrase in free if phrase not in claimed]
    for start, end, text in sorted(changes, reverse=True):
        is_doubled = text[-1] in ".!?" and caption[end:] == "."
        caption = caption[:start] + text + caption[end + is_doubled :]
    return caption


def _apart(one: _Change, other: _Change) -> bool:
    return one.end <= other.start or other.end <= one.start


def _owner(caption: str, phrases: list[NounPhrase], phrase: NounPhrase) -> NounPhrase | None:
    """The "a pair" of "a pair of shoes"."""
    return next((other for other in phrases if caption[other.end : phrase.start] == " of "), None)


def _both(caption: str, phrases: list[NounPhrase], claimed: list[NounPhrase], names: list[str]) -> _Change | None:
    """Two names of one kind go in only where it doesn't matter which is which."""
    first, last, owner = claimed[0], claimed[-1], _owner(caption, phrases, claimed[0])
    if len(claimed) == 1 and first.determiner in ("two", "2"):
        start = first.start - len("the ") * (first.before == "the")
    elif len(claimed) == 1 and first.is_plural and owner and owner.words[-1] in ("pair", "couple"):
        start = owner.start
    elif len(claimed) == 2 and caption[first.end : last.start] == " and " and not (first.is_plural or last.is_plural):
        start = first.start
    else:
        return None
    return None if last.after in ("of", "'", "that") else _Change(start, last.end, " and ".join(names))


def _one(caption: str, phrases: list[NounPhrase], phrase: NounPhrase, thing: Thing) -> _Change | None:
    start, end, text = phrase.start, phrase.end, thing.name
    owner = _owner(caption, phrases, phrase)
    if owner and owner.words[-1] == "pair" and owner.determiner in SINGLE and phrase.kind in PAIRED:
        start = owner.start
        if phrase.after == "are":
            end, text = end + len(" are"), f"{text} is"
        elif phrase.after in ("sit", "stand", "lie", "lay", "rest", "hang"):
            end, text = end + 1 + len(phrase.after), f"{text} {phrase.after}s"
        elif phrase.after in ("that", "which", "have"):
            return None
    elif _is_doubtful(phrase, owner, thing) or any(word in ("another", "other") for word in _after(caption, phrase)):
        return None
    if phrase.after == "of":
        held = next((other for other in phrases if _owner(caption, phrases, other) is phrase), None)
        if phrase.kind in _CONTAINERS:
            end, text = end + len(" of"), f"{text} with"
        elif phrase.kind in LIKENESSES and held:
            end = held.end
        else:
            return None
    if relative := _RELATIVE.match(caption, end):  # "Rex that is lying down" isn't English
        rest = caption[relative.end() :]
        if not (is_verb(verb := rest.partition(" ")[0]) or _FINITE.match(verb)) or _FINITE.search(rest, len(verb)):
            return None
        is_only_clause = not caption[:start].strip()
        pronoun = "who" if is_living(thing.kind) else "which"
        end, text = relative.end(), f"{text} " if is_only_clause else f"{text}, {pronoun} "
    return _Change(start, end, text)


def _after(caption: str, phrase: NounPhrase) -> list[str]:
    """The last word of a caption that ends as "a dog chasing another" does."""
    return regex.findall(r"\w+", caption[phrase.end :].lower())[-1:]


def _is_doubtful(phrase: NounPhrase, owner: NounPhrase | None, thing: Thing) -> bool:
    if phrase.is_plural or phrase.determiner not in (None, *SINGLE) or phrase.before in ("'s", "'", "like", "as"):
        return True
    if phrase.words[-1] in PAIRED and phrase.words[-1].endswith("s") and phrase.after in ("are", "sit", "lie", "rest"):
        return True  # "The glasses are"
    if phrase.determiner is None and phrase.before == "of" and owner and not owner.is_frame:
        return True  # "a herd of sheep"
    if owner and (owner.kind in _PICTURES or owner.words[-1] in ("pair", "couple")):
        return True
    return is_living(thing.kind) and not _NOT_ALIVE.isdisjoint(phrase.words)
