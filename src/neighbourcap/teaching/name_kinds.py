"""What kind of thing a name's photos show, from a model's captions and keywords for them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..captioning.pipeline import as_pipeline
from ..captioning.reader import Reader
from ..captioning.recognition import sights_of
from ..captioning.settings import Settings
from ..checking.sight import Sight
from ..memory.names.stored import Name, NamedPhoto
from ..text.kinds import LIKENESSES, alike, is_known, is_living, is_person, is_thing, kind_of, terms
from ..text.noun_phrases import noun_phrases, subject_of

_HANDLING = terms("holding holds carrying carries riding rides petting pets walking walks hugging using")
_SETTINGS = terms("table desk counter countertop shelf bookshelf floor wall window room group bunch lot top")
_CAPTION_VOTE, _ANIMAL_VOTE = 0.6, 1.0  # the first keyword has 1, the second a half, and so on
_LIKENESS_FROM = 0.3
_BROAD = terms("animal pet mammal device decoration container ceramic furniture food fruit tableware footwear vehicle")
_KIND_FROM, _ANY_KIND_FROM, _OVERLOOKED = 0.28, 0.1, 0.02
_NARROWER, _VAGUE = 1.3, 0.6
_CANDIDATES, _MOST_LOOKED_AT = 20, 10


def _shown(caption: str) -> str | None:
    """The caption's subject, or what a person in it handles. A person is never taken for the named thing."""
    phrases = noun_phrases(caption)
    if (subject := subject_of(phrases)) is not None and is_person(subject.kind):
        subject = next((phrase for phrase in phrases if phrase.before in _HANDLING), None)
    return None if subject is None or is_person(subject.kind) or subject.kind in _SETTINGS else subject.kind


def votes_of(photo: NamedPhoto) -> dict[str, float]:
    votes, shown = defaultdict[str, float](float), _shown(photo.caption)
    for rank, keyword in enumerate(photo.keywords, start=1):
        kind = kind_of(keyword.lower().split())
        if (is_thing(kind) and kind not in _BROAD) or kind == shown:
            votes[kind] = max(votes[kind], 1 / rank)
    if shown is not None:
        votes[shown] += _ANIMAL_VOTE if is_living(shown) else _CAPTION_VOTE
    return votes


def described(photos: Sequence[NamedPhoto], reader: Reader, model: Any) -> list[NamedPhoto]:
    """With their keywords. Only for a reader that has none does `model` write their captions."""
    if not photos or reader.has_keywords or isinstance(model, Reader):
        return [replace(photo, keywords=_keywords(reader, photo.regions)) for photo in photos]
    results = as_pipeline(model)([photo.regions for photo in photos], use_names=False)
    return [replace(photo, caption=own[0]["generated_text"]) for photo, own in zip(photos, results, strict=True)]


def _keywords(reader: Reader, regions: np.ndarray) -> tuple[str, ...]:
    (reading,) = reader.read([reader.prepare(regions.astype(np.float32))], Settings(use_names=False))
    return tuple(reading.keywords or ())


def with_kind(name: Name, kind: str | None, reader: Reader) -> Name:
    given, photos = kind or (name.kind if name.kind_was_given else None), name.photos[:_MOST_LOOKED_AT]
    if sights := sights_of(reader.main.extractor.spec, photos):
        seen = kinds_seen(sights)
        kind = given or next(iter(seen), None)
        meant = alike(kind_of(kind.lower().split())) if kind else frozenset()
        others = tuple(word for word in seen if word not in meant and (is_living(word) or not is_living(kind)))
    else:
        photos = tuple(photo for photo in name.photos if not photo.entry)  # which no model has described
        kind = given or next(iter(kinds_of(photos)), None)
        others = other_words(kind, photos)
    return replace(name, kind=kind, kind_was_given=given is not None, also_called=others)


def kinds_seen(sights: Sequence[Sight]) -> list[str]:
    """What the check takes for the subject of all the photos, the likeliest first. Their changing rooms drop out."""
    chances, lexicon = np.exp(np.mean([np.log(sight.subject + _OVERLOOKED) for sight in sights], 0)), sights[0].lexicon
    kinds: dict[str, float] = {}
    for row in np.argsort(-chances)[:_CANDIDATES].tolist():
        kind = kind_of((term := lexicon.terms[row]).split())
        is_kind = is_known(term) and kind not in _SETTINGS | _BROAD and not is_person(kind)
        if is_kind and chances[row] >= (_KIND_FROM if kinds else _ANY_KIND_FROM):
            # The check gives a broader word at least the chance of its narrower ones.
            is_narrower = any(lexicon.terms[other] in kinds for other in lexicon.lineage(row)) and not is_living(kind)
            weight = _NARROWER if is_narrower else 1 if is_thing(kind) and kind != "pot" else _VAGUE
            kinds.setdefault(kind, chances[row] * weight)
    best_first = sorted(kinds, key=lambda kind: -kinds[kind])
    likeness = next((kind for kind in best_first if kind in LIKENESSES and kinds[kind] >= _LIKENESS_FROM), None)
    if likeness and is_living(best_first[0]):  # a plush sheep is a sheep to the check too
        best_first.sort(key=lambda kind: kind != likeness)
    return best_first


def other_words(kind: str | None, photos: Sequence[NamedPhoto]) -> tuple[str, ...]:
    """The other kinds that the model takes the thing for, as opposed to those of things that stand beside it."""
    found, meant = kinds_of(photos), alike(kind_of(kind.lower().split())) if kind else frozenset()
    preferred = found[: next((at for at, word in enumerate(found) if word in meant), 1)]
    depicted = [word for word in found if "toy" in meant and word not in meant][:1]
    subjects = [word for photo in photos if (word := _shown(photo.caption)) and word not in meant]
    mistaken = [word for word in subjects if is_living(word) and (is_living(kind) or "toy" in meant)]
    return tuple(dict.fromkeys(preferred + depicted + mistaken))


def kinds_of(photos: Sequence[NamedPhoto]) -> list[str]:
    """The kinds that most of the photos agree on, the likeliest first."""
    each, totals = [votes_of(photo) for photo in photos], defaultdict[str, float](float)
    for votes in each:
        for kind, vote in votes.items():
            totals[kind] += vote
    support = Counter(kind for kind in totals for votes in each if not alike(kind).isdisjoint(votes))
    kinds = sorted((kind for kind in totals if 2 * support[kind] > len(photos)), key=lambda kind: -totals[kind])
    likenesses = [kind for kind in kinds if kind in LIKENESSES]
    if likenesses and is_living(kinds[0]) and sum(map(totals.__getitem__, likenesses)) >= _LIKENESS_FROM * len(photos):
        kinds.insert(0, kinds.pop(kinds.index(likenesses[0])))  # a plush sheep is a sheep to the model too
    return kinds
