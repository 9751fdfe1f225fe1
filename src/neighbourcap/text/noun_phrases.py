"""Finding the noun phrases of an English caption. Captions are plain enough for word lists to do it."""

from dataclasses import dataclass

import regex

from .kinds import is_known, is_person, is_thing, kind_of, singular, terms
from .words import FUNCTION_WORDS

SINGLE = terms("a an the this that one his her its their my our your")
_DETERMINERS = SINGLE | terms("""
    another other some each every any no both these those several many two three four five six seven eight nine ten
""")
BETWEEN_PHRASES = (FUNCTION_WORDS - {"very", "can"}) | terms("""
    above across against along alongside amid among amongst around atop before behind below beneath beside between
    beyond down during inside into like near nearby next off onto out outside over past through toward towards under
    underneath up upon within without alone asleep awake away close full ready together indoors outdoors upside half
""")
ADJECTIVES = terms("""
    black white brown gray grey red orange yellow green blue purple pink tan beige golden gold silver ginger cream dark
    light bright pale colorful colourful big large huge giant small little tiny tall short long fat thin young old new
    cute adorable pretty beautiful happy sad sleepy lazy lovely ugly curly fluffy furry fuzzy shaggy hairy wet dirty
    shiny soft round empty wooden striped spotted stuffed colored painted single lone very
""")
_JOINING = terms("shaped themed sized colored haired")  # "a dog shaped cake"
_COATED = terms("covered filled lined topped")  # "a snow covered slope", but not "a slope covered in snow"
# Those that their ending doesn't give away, or that are nouns too.
_VERBS = terms("""
    sat lay stood slept held hung made set put worn seen shown hidden left stuck caught stands rests watches drinks
    plays rides leaps flies swings perches poses peers faces rolls paws bites shows sticks pets walks runs lies sits
""")
_FRAMES = terms("picture photo photograph image view shot closeup close-up portrait pair couple")
_TOKEN = regex.compile(r"['\u2019]s\b|\w+(?:-\w+)*|\S")


@dataclass(frozen=True)
class NounPhrase:
    start: int  # in characters, with its determiner
    end: int
    determiner: str | None
    words: tuple[str, ...]  # in lower case, as are the next two
    before: str  # the word or mark, or "" at either end of the caption
    after: str

    @property
    def kind(self) -> str:
        return kind_of(self.words)

    @property
    def is_plural(self) -> bool:
        return singular(self.words[-1]) is not None or self.determiner not in (None, *SINGLE, "another", "other")

    @property
    def is_frame(self) -> bool:
        """As in "a picture of" and "a pair of"."""
        return self.words[-1] in _FRAMES and self.after == "of"


def noun_phrases(caption: str) -> list[NounPhrase]:
    tokens = list(_TOKEN.finditer(caption))
    words = [*(token[0].lower().replace("\u2019", "'") for token in tokens), ""]  # which is also before the first
    phrases, start = [], 0
    while start < len(tokens):
        determiner = words[start] if words[start] in _DETERMINERS or words[start].isdigit() else None
        end = first = start + (determiner is not None)
        while _continues(words[first:end], words[end], words[min(end + 1, len(tokens))], determiner):
            end += 1
        if end > first and (words[end - 1] not in ADJECTIVES or is_thing(words[end - 1])):
            span = tokens[start].start(), tokens[end - 1].end()
            phrases.append(NounPhrase(*span, determiner, tuple(words[first:end]), words[start - 1], words[end]))
        start = max(end, start + 1)
    return phrases


def subject_of(phrases: list[NounPhrase]) -> NounPhrase | None:
    return next((phrase for phrase in phrases if not phrase.is_frame), None)


def is_verb(word: str) -> bool:
    has_ending = word.endswith(("ing", "ed", "s", "ly")) and not word.endswith(("ss", "us"))
    return word in _VERBS or (has_ending and not is_thing(word) and (word.endswith("ing") or not is_known(word)))


def _ends_phrase(word: str) -> bool:
    return word in BETWEEN_PHRASES or word in _DETERMINERS or not word[:1].isalnum()


def _continues(so_far: list[str], word: str, following: str, determiner: str | None) -> bool:
    last = so_far[-1] if so_far else ""
    if word in ("and", ","):
        return last in (*ADJECTIVES, ",") and following in (*ADJECTIVES, "and")
    if _ends_phrase(word):
        return False
    if is_known(f"{last} {word}") or word in _JOINING or (word in _COATED and not _ends_phrase(following)):
        return True
    if not so_far and determiner is None:
        return word in ADJECTIVES or not is_verb(word) or is_thing(f"{word} {following}")
    if not so_far or last in (*ADJECTIVES, *_JOINING, "and", ",") or is_verb(last):  # the noun is still to come
        return not (is_verb(word) and _ends_phrase(following))
    if singular(last) is not None or (is_person(last) and last not in ("baby", "adult")):
        return False
    return not is_verb(word) or is_thing(f"{word} {following}")
