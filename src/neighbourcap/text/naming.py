"""Putting a name in the place of its kind: "A brown dog lies on a sofa" becomes "Rex lies on a sofa"."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import regex

from .articles import article_for
from .kinds import LIKENESSES, PAIRED, alike, is_known, is_living, is_person, is_thing, kind_of, singular, terms
from .noun_phrases import ADJECTIVES, BETWEEN_PHRASES, SINGLE, NounPhrase, is_verb, noun_phrases, subject_of
from .people import is_english, listed
from .references import mentions_name

_TOY_WORDS = terms("toy stuffed plush")
_NOT_ALIVE = _TOY_WORDS | terms("ceramic porcelain wooden plastic metal stone rubber cartoon paper fake")
_PICTURES = LIKENESSES | terms("painting drawing poster shadow reflection")
_CONTAINERS = terms("cup mug bowl vase jar pot teapot pitcher jug basket bottle box plate bag glass can")
_DESCRIBING = terms("is be possibly probably likely perhaps specifically resembling resembles like")
_PLURAL_VERBS = terms("are were have sit stand lie lay rest hang that which")
_ANOTHER = regex.compile(r"(?i)(?<!each|one) (?:an)?other\W*$")  # "a dog chasing another"
_ORDINALS = terms("first second third smaller larger bigger")
_LEAD = regex.compile(
    rf"(?ri)\b(?P<determiner>{'|'.join(sorted(SINGLE))}) (?P<words>(?:[\w-]+,? ){{0,5}}?[\w-]+(?:,|,? and) )$"
)
_LONGEST_PLAIN = 14  # in words
_RELATIVE = regex.compile(r" (?:that|which|who) ")
_FINITE = regex.compile(r"\b(?:is|are|has|sits|stands|lies|lays|looks|rests|sleeps|runs|walks|plays|shows|see)\b")
# As in "Rex, with a red collar, lies on a sofa".
_ASIDE = regex.compile(
    rf" (?:with|wearing)(?: (?!that|which|who|while|as\b)[\w-]+){{1,9}}?"
    rf"(?= (?=is|has|\w+s (?:on|in|at|by)\b){_FINITE.pattern})"
)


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


def with_names(caption: str, things: Sequence[Thing], kept: int = 0, in_english: bool = True) -> str:
    """A name replaces words only where it is clear which mean it, and otherwise follows the caption.

    The first `kept` characters stay.
    """
    things = [thing for thing in things if not mentions_name(caption, thing.name)]
    if not things or not regex.search(r"\w", caption):
        return caption
    if not (in_english and is_english(caption)):
        return f"{caption.rstrip()} ({', '.join(thing.name for thing in things)})"
    phrases = [_with_adjectives(caption, phrase) for phrase in noun_phrases(caption)]
    changes, placed = _placed(caption, phrases, [thing for thing in things if thing.kind], kept)
    if left := [thing for thing in things if thing.name not in placed]:
        others = [each for each in phrases if all(_apart(_Change(each.start, each.end, ""), own) for own in changes)]
        is_bare = len(phrases) == len(changes) == 1 and not regex.search(r"\w", caption[changes[0].end :])
        changes.append(_added(caption, others, left, is_bare and " and " not in changes[0].text))
    for own, other in itertools.product(list(changes), phrases):  # "a dog and cat" share their article
        is_left = all(_apart(_Change(other.start, other.end, ""), each) for each in changes) and not _is_plural(other)
        if is_left and caption[own.end : other.start] == " and " and not other.determiner and is_living(other.kind):
            changes.append(_Change(other.start, other.start, f"{article_for(other.words[0])} "))
    for start, end, text in sorted(changes, reverse=True):
        is_doubled = text[-1] in ".!?" and caption[end : end + 1] == "."
        caption = caption[:start] + text + caption[end + is_doubled :]
    return caption


def _kind(thing: Thing) -> str:
    return kind_of((thing.kind or "thing").lower().split())


def _is_alike(thing: Thing, phrase: NounPhrase) -> bool:
    kinds = alike(_kind(thing))
    return phrase.kind in kinds or ("toy" in kinds and not _NOT_ALIVE.isdisjoint(phrase.words) and _is_figure(phrase))


def _is_figure(phrase: NounPhrase) -> bool:
    return is_living(phrase.kind) or not _TOY_WORDS.isdisjoint(phrase.words)


def _placed(caption: str, phrases: list[NounPhrase], things: list[Thing], kept: int) -> tuple[list[_Change], set[str]]:
    """The changes, and the names that need no other."""
    subject, waiting = subject_of(phrases), {thing.name: thing for thing in things}
    surest_first: list[Callable[[Thing, NounPhrase], bool]] = [
        lambda thing, phrase: phrase.kind == _kind(thing),
        _is_alike,
        lambda thing, phrase: phrase.kind in thing.also_called and (phrase is subject or is_living(phrase.kind)),
    ]
    changes, placed, free = list[_Change](), set[str](), list(phrases)
    for means in surest_first:
        claims = {name: [phrase for phrase in free if means(thing, phrase)] for name, thing in waiting.items()}
        for name, claimed in claims.items():
            if not claimed or name not in waiting:
                continue
            rivals = [other for other, theirs in claims.items() if other in waiting and set(theirs) & set(claimed)]
            first, *later = claimed
            new = [first, *(each for each in later if not _refers_back(each))]
            if len(rivals) == 2:
                own = [_both(caption, phrases, new, rivals)]
            elif len(rivals) == len(new) == 1:
                again = [each for each in later if each.determiner == "the" and len(each.words) == 1]
                own = [_one(caption, phrases, each, waiting[name]) for each in (first, *again)]
            else:
                own = [None]
            made = [change for change in own if change and all(_apart(change, other) for other in changes)]
            if own[0] in made:
                placed.update(rivals)
                changes += made if made[0].start >= kept else []
            waiting = {other: thing for other, thing in waiting.items() if other not in rivals}
            free = [phrase for phrase in free if phrase not in claimed]
    return changes, placed


def _refers_back(phrase: NounPhrase) -> bool:
    """As "the dog" and "possibly a corgi" do, which bring in no second one."""
    is_other = phrase.before == "the" or not _ORDINALS.isdisjoint(phrase.words) or phrase.is_plural
    return not is_other and (phrase.determiner in ("the", "this") or phrase.before in _DESCRIBING)


def _with_adjectives(caption: str, phrase: NounPhrase) -> NounPhrase:
    """All of "a small, playful dog", whose adjectives no list holds."""
    if phrase.determiner is None and (lead := _LEAD.search(caption, 0, phrase.start)):
        words = regex.findall(r"[\w-]+", lead["words"].lower())
        if all(word in ("and", *ADJECTIVES) or not _is_no_adjective(word) for word in words):
            before = ["", *regex.findall(r"\w+|\S", caption[: lead.start()].lower())][-1]
            whole, determiner = (*words, *phrase.words), lead["determiner"].lower()
            return replace(phrase, start=lead.start(), determiner=determiner, words=whole, before=before)
    return phrase


def _is_no_adjective(word: str) -> bool:
    return word in BETWEEN_PHRASES or is_known(word) or is_person(word)


def _may_mean(thing: Thing, phrase: NounPhrase) -> bool:
    """Also "a dog mid-stride", whose last word may be no noun."""
    return _is_alike(thing, phrase) or any(kind_of([word]) == _kind(thing) for word in phrase.words)


def _added(caption: str, phrases: list[NounPhrase], things: list[Thing], is_bare: bool) -> _Change:
    """For names that took no words' place. "A dog" may be one of them, so it mustn't come "with" them."""
    names, end = listed([thing.name for thing in things]), len(caption.rstrip())
    body = caption[:end].removesuffix(".")
    meant = [phrase for phrase in phrases if any(_may_mean(thing, phrase) for thing in things)]
    is_plain = not regex.search(r"[.!?:;\n\"“”]", body) and body[-1].isalnum() and len(body.split()) <= _LONGEST_PLAIN
    are_things = all(not thing.kind or is_thing(_kind(thing)) or not is_known(_kind(thing)) for thing in things)
    if is_plain and are_things and not meant and not _FINITE.search(body) and "," not in body:
        ends_with = phrases and phrases[-1].end == len(body) and phrases[-1].before == "with"
        lists = (is_bare or ends_with) and len(things) == 1
        return _Change(len(body), len(body), f" and {names}" if lists else f", with {names}")
    if (
        is_plain
        and len(things) == len(meant) == 1
        and _is_plural(meant[0])
        and meant[0] is subject_of(phrases)
        and meant[0].kind not in PAIRED
    ):
        return _Change(len(body), len(body), f", one of them {names}")
    stop = "" if regex.search(r"[.!?…][\"'”\u2019)]*$", caption[:end]) else "."
    return _Change(end, end, f"{stop} The photo shows {names.removesuffix('.')}.")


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
    elif len(claimed) == 1 and first.determiner == "a" and not owner and not _has_finite_verb(caption, first):
        start = first.start  # the writer saw only one of them
    else:
        return None
    return None if last.after in ("of", "'", "'s", "that") else _Change(start, last.end, " and ".join(names))


def _has_finite_verb(caption: str, phrase: NounPhrase) -> bool:
    return phrase.after.endswith("s") or bool(regex.search(rf"{_FINITE.pattern}|\b(?:its?|his|her)\b", caption))


def _one(caption: str, phrases: list[NounPhrase], phrase: NounPhrase, thing: Thing) -> _Change | None:
    start, end, text = phrase.start, phrase.end, thing.name
    owner = _owner(caption, phrases, phrase)
    if owner and owner.words[-1] == "pair" and owner.determiner in SINGLE and phrase.kind in PAIRED:
        start = owner.start
        if phrase.after == "are":
            end, text = end + len(" are"), f"{text} is"
        elif phrase.after in ("sit", "stand", "lie", "lay", "rest", "hang"):
            end, text = end + 1 + len(phrase.after), f"{text} {phrase.after}s"
    elif _is_doubtful(phrase, owner, thing) or _ANOTHER.search(_rest_of_sentence(caption, end)):
        return None
    if phrase.after == "of":
        held = next((other for other in phrases if _owner(caption, phrases, other) is phrase), None)
        if phrase.kind in _CONTAINERS:
            end, text = end + len(" of"), f"{text} with"
        elif phrase.kind in LIKENESSES and held:
            end = held.end
        else:
            return None
    is_pair = phrase.kind in PAIRED and phrase.words[-1].endswith("s")
    if is_pair and not _PLURAL_VERBS.isdisjoint(_rest_of_sentence(caption, end).split()):
        return None
    if phrase.after == "-" or caption[:start].count('"') % 2:
        return None
    if (aside := _ASIDE.match(caption, end)) and not regex.search(r"[^.!?\s]\s*$", caption[:start]):
        return _Change(start, aside.end(), f"{text},{aside[0]},")
    if relative := _RELATIVE.match(caption, end):  # "Rex that is lying down" isn't English
        rest = _rest_of_sentence(caption, relative.end())
        if not (is_verb(verb := rest.partition(" ")[0]) or _FINITE.match(verb)) or _FINITE.search(rest, len(verb)):
            return None
        is_only_clause = not caption[:start].strip()
        pronoun = "who" if is_living(thing.kind) else "which"
        end, text = relative.end(), f"{text} " if is_only_clause else f"{text}, {pronoun} "
    return _Change(start, end, text)


def _rest_of_sentence(caption: str, start: int) -> str:
    return regex.split(r"[.!?](?:\s|$)", caption[start:], maxsplit=1)[0]


def _is_plural(phrase: NounPhrase) -> bool:
    return phrase.is_plural or singular(" ".join(phrase.words[-2:])) is not None


def _is_doubtful(phrase: NounPhrase, owner: NounPhrase | None, thing: Thing) -> bool:
    is_pair = phrase.kind in PAIRED and phrase.determiner is None
    if (_is_plural(phrase) and not is_pair) or phrase.determiner not in (None, *SINGLE):
        return True
    if phrase.before in ("'s", "'", "like", "as"):
        return True
    if phrase.determiner is None and regex.search(r"-|ed$|ly$", phrase.before):
        return True  # "cream-colored boots"
    if phrase.determiner is None and phrase.before == "of" and owner and not owner.is_frame:
        return True  # "a herd of sheep"
    if owner and (owner.kind in _PICTURES or owner.words[-1] in ("pair", "couple")):
        return True
    return is_living(thing.kind) and not _NOT_ALIVE.isdisjoint(phrase.words)
