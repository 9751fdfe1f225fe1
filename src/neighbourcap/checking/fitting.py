"""Making any text shorter without leaving half a phrase."""

from collections.abc import Iterator

import regex

from ..text.noun_phrases import noun_phrases, subject_of
from ..text.words import FUNCTION_WORDS
from .mending import alone, shortened

_QUOTED = regex.compile(r"\"[^\"]*(?:\"|$)|“[^”]*(?:”|$)")
_SENTENCE_END = regex.compile(
    r"(?<!\b(?:\p{Lu}|Mr|Mrs|Ms|Dr|St|Mt|No|Nr|vs|etc|ca|bzw|e\.g|i\.e|\p{L}\.\p{L})|^\d+)"
    r"\p{Sentence_Terminal}+[\"”»)]*(?=\s+[^\p{Ll}\s])|[。！？]+」?(?=.)"  # noqa: RUF001
)
_CLAUSE_END = regex.compile(r"[,;:](?= )|[，、；]| (?=(?:while|whereas|which|where|because|but) )")  # noqa: RUF001
_NEEDS_MORE = regex.compile(r"(?i)^(?:in|on|at|behind|to|from|against|with|under|there|the (?:\w+ )?text)\b")


def sentences_of(text: str) -> list[str]:
    """A full stop inside a quotation ends none."""
    ends = [end.end() for end in _SENTENCE_END.finditer(text) if not _is_quoted(text, end.end())]
    parts = (text[start:end].strip() for start, end in zip([0, *ends], [*ends, None], strict=True))
    return list(filter(None, parts))


def beginnings(sentence: str) -> list[str]:
    """The shorter captions that an English sentence begins with."""
    stop = "." * sentence.endswith((".", '."'))
    cuts = [each.removesuffix(stop) for each in shortened(sentence.rstrip("!") if not stop else sentence)[1:]]
    if _NEEDS_MORE.match(sentence):  # "In the foreground"
        cuts = cuts[1:]
    cuts += [sentence[: quoted.end()].rstrip(",") for quoted in _QUOTED.finditer(sentence) if quoted[0][-1] in '"”']
    return [cut.rstrip(".!") + stop for cut in cuts if not _is_quoted(sentence, len(cut)) and len(cut) < len(sentence)]


def fitted(text: str, limit: int, is_english: bool = True) -> str:
    """Whole sentences, or else the most that the first one can keep. Words are only cut where nothing else fits."""
    if len(text) <= limit:
        return text
    sentences, end = sentences_of(text) or [text], 0
    for sentence in sentences:
        if (following := text.index(sentence, end) + len(sentence)) > limit:
            break
        end = following
    if end:
        return text[:end]
    for choices in _shorter(sentences[0], is_english):
        # A whole phrase without its full stop says more than a shorter one with it.
        if fitting := [each[:limit] for each in choices if len(each.removesuffix(".")) <= limit]:
            return max(fitting, key=len)
    words = text[: limit + 1].split(" ")[:-1]
    while len(words) > 1 and (words[-1].lower() in FUNCTION_WORDS or (not is_english and len(words[-1]) < 4)):
        words.pop()
    return " ".join(words).rstrip(",;:") or text[:limit]


def _shorter(sentence: str, is_english: bool) -> Iterator[list[str]]:
    """The better ways first."""
    stop = "." * sentence.endswith((".", '."'))
    if not is_english:
        yield [sentence[: end.start()] + stop for end in _CLAUSE_END.finditer(sentence)]
        return
    yield [sentence, *beginnings(sentence)]
    if (subject := subject_of(noun_phrases(sentence))) and subject.determiner:
        yield [sentence[subject.start].upper() + sentence[subject.start + 1 : subject.end] + stop]
        nouns = [" ".join(subject.words[-count:]) for count in (1, 2)]
        noun = nouns[1] if subject.kind in nouns[1:] else nouns[0]
        yield [(noun.capitalize() if subject.is_plural else alone(noun)[:-1]) + stop]
        yield [noun.capitalize() + stop]


def _is_quoted(text: str, at: int) -> bool:
    return any(quoted.start() < at < quoted.end() for quoted in _QUOTED.finditer(text))
