"""Putting tagged people into a caption: "A woman riding a horse" becomes "Anna riding a horse"."""

from collections.abc import Sequence

import regex

from .kinds import is_known, is_living, is_person, is_thing, singular, terms
from .noun_phrases import BETWEEN_PHRASES, NounPhrase, is_verb, noun_phrases

LIST_START, _MOST_LISTED = "Pictured:", 12
_ONE = terms("""
    person man woman child kid boy girl baby toddler infant newborn lady gentleman guy adult teenager teen bride groom
    mother father grandmother grandfather player skier snowboarder surfer skateboarder skater cyclist biker rider hiker
    runner swimmer climber dancer singer musician chef cook student worker athlete individual
""")
_SEVERAL = terms("people men women children babies ladies gentlemen couple") | {f"{word}s" for word in _ONE}
_VAGUE = terms("""
    someone somebody another other others both each them crowd group family team friend audience spectators son
    daughter wife husband brother sister parent mom dad partner companion male female customer batter pitcher catcher
    umpire referee coach teacher doctor nurse dentist barber waiter waitress vendor officer soldier clown santa
    passerby passersby pedestrian tourist passenger driver guest stranger opponent teammate grandma grandpa
""")
_PLAIN_ADJECTIVES = terms("""
    young younger old older elderly middle-aged teenage little small tall adult male female happy smiling cute pretty
    beautiful blond blonde bearded lone very tennis baseball soccer football basketball baby toddler newborn
""")
_PICTURE = terms("image picture photo photograph scene see")
_COUNTS = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "2": 2, "3": 3, "4": 4}
_LIKENESS = regex.compile(
    r"(?i)\b(?:statue|sculpture|figurine|painting|drawing|sketch|cartoon|illustration|poster|mural|mannequin|doll"
    r"|sign|billboard|screen|television|tv|cover|shadow|costume)s?\b"
    r"[^.]{0,25}\b(?:of|with|show\w+|depict\w+|featur\w+) "
)
_BODY = regex.compile(r"['\u2019]s (?:\w+ )?(?:face|head|eyes?|hands?|feet|foot|legs?|arms?|lap|shoulders?|hair)\b")
_FINITE = regex.compile(r"\b(?:is|are|was|were|has|have|(?:sit|stand|hold|smile|look|walk|pose|play|ride)s?)\b")
_IS = regex.compile(r" (?:that|who)(?= (?:is|are) )")
_FOREIGN = terms("""
    der die das ein eine und mit auf im le la les un une et de du sur avec el los una con y en il di um uma em com een
    het op na az egy och
""")
_WORD = regex.compile(r"\p{L}+")


def with_people(caption: str, names: Sequence[str], *, are_all: bool, may_be_pets: bool = False, kept: int = 0) -> str:
    """The names take the place of the caption's people only if nobody can be mistaken. Otherwise they follow it.

    `are_all` says that the photo isn't known to show anyone else. The first `kept` characters stay.
    """
    missing = [name for name in names if not regex.search(rf"(?<!\w){regex.escape(name)}(?!\w)", caption)]
    if not missing:
        return caption
    if not is_english(caption):
        return f"{caption} ({'; '.join(missing) if ',' in ''.join(missing) else ', '.join(missing)})".strip()
    phrases = noun_phrases(caption)
    is_clear = are_all and missing == list(names) and not (may_be_pets and any(is_living(p.kind) for p in phrases))
    named = _in_their_place(caption, phrases, names) if is_clear else None
    if named and named[:kept] == caption[:kept]:
        return named
    ending = "" if regex.search(r"[.!?…][\"'”\u2019)]*$", caption) else "."
    return f"{caption.rstrip(',;: ')}{ending} {LIST_START} {listed(missing).removesuffix('.')}."


def listed(names: Sequence[str]) -> str:
    *first, last = [*names[: _MOST_LISTED - 1], "others"] if len(names) > _MOST_LISTED else names
    return f"{('; ' if ',' in ''.join(names) else ', ').join(first)} and {last}" if first else last


def is_english(caption: str) -> bool:
    words = _WORD.findall(caption.lower())
    known = sum(word in BETWEEN_PHRASES or word.endswith("ing") or is_known(word) or _is_human(word) for word in words)
    foreign = sum(word in _FOREIGN or not word.isascii() for word in words)
    return known > 4 * foreign and (known > len(words) / 3 or words[0] in ("a", "an", "the"))


def _is_human(word: str) -> bool:
    return (
        word in _ONE or word in _SEVERAL or (word != "hand" and is_person(singular(word) or word) and word != "hands")
    )


def _in_their_place(caption: str, phrases: list[NounPhrase], names: Sequence[str]) -> str | None:
    people = [phrase for phrase in phrases if _is_human(phrase.words[-1])]
    words = _WORD.findall(_without_idioms(caption, people))
    if not people or any(word in _VAGUE or word.removesuffix("s") in _VAGUE for word in words):
        return None
    if not all(_is_nobody(phrase) for phrase in phrases if phrase.end <= people[0].start):
        return None  # as in "a magician amusing a boy"
    first, last, again = people[0], people[0], people[1:]
    if len(names) == 2 and again and caption[first.end : again[0].start] == " and ":
        last, again = again[0], again[1:]
        is_fit = _count(first) == _count(last) == 1 and last.after not in ("in", "with", "wearing", "who", "that", "is")
    else:
        is_fit = _count(first) == len(names)
    if not (is_fit and _is_free(caption, first, last)):
        return None
    # "The woman" of a later sentence is the same one, but "a woman" isn't.
    for later in again:
        is_same = later.determiner == "the" and later.words[-1] in (first.words[-1], "person", "people")
        if first is not last or not is_same:
            return None
    text, end = listed(names), last.end
    if relative := _IS.match(caption, end):
        end = relative.end()
    if not caption[: first.start].strip() and text.islower():
        text = text[0].upper() + text[1:]
    return caption[: first.start] + (text.removesuffix(".") if caption[end : end + 1] == "." else text) + caption[end:]


def _is_nobody(phrase: NounPhrase) -> bool:
    return phrase.is_frame or is_thing(phrase.kind) or not _PICTURE.isdisjoint(phrase.words)


def _without_idioms(caption: str, people: list[NounPhrase]) -> str:
    """In lower case, and without the words that don't bring in anyone new."""
    for phrase in reversed(people):
        caption = caption[: phrase.start] + " " + caption[phrase.end :]
    return regex.sub(r"\b(?:each other|one another|both hands)\b", "", caption.lower())


def _count(phrase: NounPhrase) -> int | None:
    """How many people a plain phrase stands for."""
    *adjectives, noun = phrase.words
    if not _PLAIN_ADJECTIVES.issuperset(adjectives) or phrase.words == ("player",):
        return None
    if noun in _ONE or noun == "couple":
        is_single = phrase.determiner in ("a", "an", "the", "one") or (
            not phrase.determiner and phrase.before in ("", "and")
        )
        return (2 if noun == "couple" else 1) if is_single else None
    return _COUNTS.get(phrase.determiner or "") if noun in _SEVERAL else None


def _is_free(caption: str, first: NounPhrase, last: NounPhrase) -> bool:
    """Whether a name can stand there, and means someone who is really there."""
    before, rest = caption[: first.start], regex.split(r"[.!?](?: |$)", caption[last.end :])[0]
    if first.before in ("as", "like", "for", "the", "'s") or _LIKENESS.search(before) or before.count('"') % 2:
        return False
    if last.after in ("'s", "'"):  # "a child's bedroom" shows no child
        return first is last and _count(last) == 1 and bool(_BODY.match(rest))
    if last.after in ("that", "who"):
        return not before.strip() and bool(_IS.match(rest)) and len(_FINITE.findall(rest)) == 1
    if last.after in ("of", "named", "called", "made", "sized", "whose", "which", "-") or (
        last.words[-1] == "couple" and _is_singular(last)
    ):
        return False
    if last.after in ("with", "dressed") or last.after.endswith("ing"):  # "Anna with long hair is smiling"
        return not _FINITE.search(regex.split(r"\b(?:that|which|while|as)\b", rest)[0]) or bool(before.strip())
    return (
        last.after in BETWEEN_PHRASES or is_verb(last.after) or not last.after.isalnum() or bool(_FINITE.match(rest, 1))
    )


def _is_singular(phrase: NounPhrase) -> bool:
    """As in "a couple sits", which "Anna and Ben" can't take."""
    return phrase.after.endswith("s") and phrase.after not in ("as", "across", "towards", "outdoors", "indoors")
