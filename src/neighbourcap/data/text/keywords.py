"""Giving a model with open attributes its words."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from ...errors import SettingError
from ...photos.cache.feature_cache import CacheDir
from ...photos.text_tower import TextTower
from ...text.keywords import Keyword
from ...text.normalising import tidy_caption
from .word_vectors import word_vectors

_LONGEST_WORD, _MOST_WORDS = 60, 50_000


def add_keywords(model: Any, words: str | Iterable[str], cache_dir: CacheDir = None) -> list[str]:
    """Let a model with open attributes find and say further things, with no training. Returns those that were new.

    `words` is a list, or text with commas between them. `save_pretrained` stores them with the model.
    """
    if not (readers := [part for part in model.parts if part.keywords is not None]):
        raise SettingError("Only a model with open attributes, such as the starter, takes further keywords.")
    listed = words.split(",") if isinstance(words, str) else words
    terms = list(dict.fromkeys(filter(None, (tidy_caption(word).lower() for word in listed))))
    if not 0 < len(terms) <= _MOST_WORDS:
        raise SettingError(f"Give between 1 and {_MOST_WORDS} keywords, not {len(terms)}.")
    if len(longest := max(terms, key=len)) > _LONGEST_WORD:
        raise SettingError(f"A keyword has {_LONGEST_WORD} characters at most: {longest[:_LONGEST_WORD]!r}...")
    added = [extend_index(reader, {term: Keyword(term, True) for term in terms}, cache_dir) for reader in readers]
    return added[0]


def extend_index(model: Any, keywords: Mapping[str, Keyword], cache_dir: CacheDir) -> list[str]:
    if new := {word: keyword for word, keyword in keywords.items() if word not in model.keywords.rows}:
        vectors = word_vectors(list(new), TextTower(model.extractor), cache_dir)
        model.keywords.add(new, torch.from_numpy(vectors))
        model.config.keywords = list(model.keywords.kinds.items())
    return list(new)
