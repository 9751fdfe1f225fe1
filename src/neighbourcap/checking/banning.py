"""Taking a word out of a caption without putting a false one in: a banned dog is an animal, and never a cat."""

from collections.abc import Sequence
from functools import lru_cache

import regex

from ..text.articles import article_for
from ..text.noun_phrases import NounPhrase, noun_phrases
from .fitting import beginnings, sentences_of
from .lexicon import Lexicon, base_forms, plural_of
from .mending import alone

_ARTICLE = regex.compile(r"\b([Aa])n? $")
_PLACING = regex.compile(r" (?:on|in|at|by|near|beside|under|with|next to)\b")
_JOINED = regex.compile(r"(?:,| and| or) ")
_MOST_EDITS = 20  # of one sentence


@lru_cache(maxsize=16)
def banned_pattern(words: tuple[str, ...]) -> regex.Pattern:
    """It finds them and their plurals, in any case. Chinese, Japanese and Thai have no spaces between words."""
    forms = sorted({form for word in words for form in (word, plural_of(word.lower()))}, key=len, reverse=True)
    letter = r"[\w--\p{Han}--\p{Hiragana}--\p{Katakana}--\p{Thai}]"
    return regex.compile(rf"(?<!{letter})(?:{'|'.join(map(regex.escape, forms))})(?!{letter})", regex.I | regex.V1)


def has_banned(text: str, words: Sequence[str]) -> bool:
    return bool(words) and banned_pattern(tuple(words)).search(text) is not None


def without_banned(text: str, words: Sequence[str], lexicon: Lexicon | None) -> str:
    """Without a `lexicon`, as for another language, a clause or a sentence goes. Nothing may be left."""
    if not has_banned(text, words):
        return text
    kept = []
    for sentence in sentences_of(text):
        was_capital = sentence[0].isupper()
        for _ in range(_MOST_EDITS):
            if found := banned_pattern(tuple(words)).search(sentence):
                edited = lexicon and _edited(sentence, found.start(), found.end(), words, lexicon)
                sentence = edited or _without_clause(sentence, found.start(), found.end())
        if sentence and not has_banned(sentence, words):
            kept.append(sentence[0].upper() + sentence[1:] if was_capital else sentence)
    if kept or not lexicon:
        return " ".join(kept)
    rest = banned_pattern(tuple(words)).sub("thing", sentences_of(text)[0])  # no rule knows this sentence's shape
    return "" if has_banned(rest, words) else rest[0].upper() + rest[1:]


def _edited(text: str, start: int, end: int, words: Sequence[str], lexicon: Lexicon) -> str:
    if regex.search(r"^[^\"]*(?:\"[^\"]*\"[^\"]*)*\"[^\"]*$", text[:start]):  # a quotation can't be reworded
        return max((each for each in beginnings(text) if len(each) <= start), key=len, default="")
    phrases = noun_phrases(text)
    phrase = next((each for each in phrases if each.start <= start and end <= each.end), None)
    for claim in lexicon.claims(text):  # "hot dog" stands or falls whole
        if claim.start <= start and end <= claim.end:
            start, end = claim.start, claim.end
    if phrase and end < phrase.end and start >= phrase.start + len(phrase.determiner or ""):
        return _without_modifier(text, phrase, start, end)
    if phrase and end == phrase.end and (broader := _broader(text[start:end].lower(), words, lexicon)):
        if alone(broader).startswith(("A ", "An ")) or phrase.determiner not in ("a", "an"):
            return _joined(text[:start], broader + text[end:])
        return text[: phrase.start] + text[phrase.start : start].partition(" ")[2] + broader + text[end:]
    if not phrase and start and _PLACING.match(text, end) and text[start:end].endswith(("ing", "ed")):
        return text[:start] + text[end + 1 :]
    if shorter := [each for each in beginnings(text) if len(each) <= start + 1]:
        return max(shorter, key=len)
    if phrase and phrase.determiner:
        vague = "some things" if phrase.is_plural else "something"
        return text[: phrase.start] + vague + text[phrase.end :]
    following = next((each for each in phrases if each.start >= end), None)
    return text[following.start :] if following and not start else ""


def _broader(noun: str, words: Sequence[str], lexicon: Lexicon) -> str | None:
    row = lexicon.row_of(noun)
    terms = [] if row is None else [lexicon.terms[each] for each in lexicon.lineage(row)][1:]
    term = next((term for term in terms if not has_banned(term, words)), None)
    is_plural = any(base in lexicon.rows for base in base_forms(noun))
    return plural_of(term) if term and is_plural and alone(term).startswith(("A ", "An ")) else term


def _without_modifier(text: str, phrase: NounPhrase, start: int, end: int) -> str:
    """With what joins it to its neighbours: "black and white", "snow-covered"."""
    before, after = text[:start], regex.sub(r"^(?:-\w+| (?:covered|filled|shaped|colored))+", "", text[end:])
    if joint := _JOINED.match(after):
        return _joined(before, after[joint.end() :])
    if start > phrase.start:
        before = regex.sub(r"(?:,| and| or) $", " ", regex.sub(r"(?:\w+-)+$", "", before))
    return _joined(before, after.lstrip())


def _joined(before: str, after: str) -> str:
    is_an = article_for(after.partition(" ")[0].lower().rstrip("s.,")) == "an"
    return _ARTICLE.sub(lambda found: found[1] + "n" * is_an + " ", before) + after


def _without_clause(text: str, start: int, end: int) -> str:
    """An item goes from a list of tags, and the rest of the sentence from anything else."""
    before, after = text[:start].rpartition(",")[0], text[end:].partition(",")[2].strip()
    if not text.endswith("."):
        return ", ".join(filter(None, (before, after)))
    return before and f"{before}."
