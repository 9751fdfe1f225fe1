"""What other photos' taught captions give to a draft: a better noun, or a word that several of them agree on."""

import regex

from ..checking.mending import shortened
from ..checking.sight import Sight
from ..memory.lessons import Lessons, content_words
from ..text.articles import article_for
from ..text.normalising import tidy_caption
from ..text.noun_phrases import noun_phrases

_SEEN_FROM = 0.5
_EVERYDAY_BELOW = 0.3  # in rarity. A writer knows such a word, and the check sees well whether it is true.
_PER_WORD, _FOR_THE_SUBJECT = 0.05, 0.7
_NEW_PART = regex.compile(r",| (?:with|in|on|at|and|near|by|beside|next|under|for|during|from|\w+ing) ")
_LONGEST_REPLACED = 20  # in words


def with_better_nouns(draft: str, lessons: Lessons, sight: Sight) -> str:
    """ "A corgi" for "A dog", where a like photo was called so and the check sees one here too."""
    lexicon, ends = sight.lexicon, {phrase.end for phrase in noun_phrases(draft)}
    claims = lexicon.claims(draft)
    taught = [
        (claim.text, claim.row)
        for text in lessons.nearby
        for claim in lexicon.claims(text)
        if claim.row is not None and claim.text in lexicon.rows and text[claim.start].islower()
    ]
    seen = [(noun, row) for noun, row in taught if sight.true[row] >= _SEEN_FROM or lessons.is_agreed(noun)]
    for old in claims:
        is_single = old.text in lexicon.rows and sum(each.row == old.row for each in claims) == 1
        for noun, row in seen if old.end in ends and is_single else ():
            before, is_new = draft[: old.start], all(each.row != row for each in claims)
            fits = before and article_for(noun) != "some" and set(noun.split()).isdisjoint(before.lower().split()[-2:])
            if is_new and fits and old.row in list(lexicon.lineage(row))[1:]:
                before = regex.sub(r"\b([Aa])n? $", r"\1" + article_for(noun)[1:] + " ", before)
                return before + noun + draft[old.end :]
    return draft


def with_lesson(draft: str, lessons: Lessons, sight: Sight | None) -> str:
    """As much of a taught caption as is agreed on or seen takes the draft's place. A person wrote it, so it is sound.

    A draft stays if it has the taught word, and a long one gains the caption as a sentence.
    """
    worths = {word: vote * _rarity(word, lessons, sight) for word, vote in lessons.agreed.items()}
    granted = {word for word in worths if worths[word]}

    def weighed(text: str) -> dict[str, float]:
        subject = next((each for each in noun_phrases(text) if each.after != "of"), None)
        first = content_words(" ".join(subject.words)) if subject else ()
        return {word: worths[word] * (1 + _FOR_THE_SUBJECT * (word in first)) for word in granted & content_words(text)}

    def is_borne_out(text: str) -> bool:
        if sight is None:
            return content_words(text) <= granted
        doubted = (claim.text for claim, chance in sight.judge(text) if (chance or 0) < _SEEN_FROM)
        return content_words(" ".join(doubted)) <= granted

    sources = [tidy_caption(text) if text.endswith(" .") else text.strip() for text in lessons.offered if granted]
    versions = {cut: weighed(cut) for text in sources for cut in _cuts(text) if is_borne_out(cut)}
    ranked = {text: max(own.values()) + _PER_WORD * sum(own.values()) for text, own in versions.items() if own}
    if not ranked:
        return draft
    best, words = max(ranked, key=ranked.__getitem__), content_words(draft)
    # A draft of taught words alone may have been pieced together from them.
    is_sound = not words <= worths.keys() or draft in versions
    if is_sound and max(sorted(versions[best]), key=versions[best].__getitem__) in words:
        return draft
    return best if len(draft.split()) <= _LONGEST_REPLACED else f"{draft} {best[0].upper()}{best[1:]}"


def _cuts(text: str) -> list[str]:
    return [cut for cut in shortened(text) if cut == text or _NEW_PART.match(text, len(cut.rstrip(".!")))]


def _rarity(word: str, lessons: Lessons, sight: Sight | None) -> float:
    """Of the term that it is part of, as "golf" is of "golf course". It is 0 for an everyday one."""
    if sight is None:
        return 1.0
    claims = (claim for text in lessons.offered for claim in sight.lexicon.claims(text))
    rows = [claim.row for claim in claims if word in content_words(claim.text)]
    rarity = max((1.0 if row is None else sight.language.rarity[row] for row in rows), default=0)
    return rarity * (rarity >= _EVERYDAY_BELOW)
