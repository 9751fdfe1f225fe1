"""CIDEr-D (Vedantam et al. 2015) as the reward of self-critical training."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..errors import DataError
from ..text.words import caption_words
from .ngrams import ORDERS, Ngrams, count_ngrams, matches, owned_keys, run_starts

_END = "<END>"  # words are lower-case, so none can pass for it
_SIGMA = 6.0
_IMAGES_AT_ONCE = 4096
_CACHE_BYTES = 128 << 20


class _References(NamedTuple):
    """One image's references. Every field has an element for each n-gram of each reference."""

    hashes: np.ndarray
    weights: np.ndarray  # tf-idf
    unit_weights: np.ndarray  # the same over the norm of that reference and order
    lengths: np.ndarray  # of that reference

    @property
    def size(self) -> int:
        return sum(field.nbytes for field in self) + 1024  # the key and the objects weigh something too


def _reference_ngrams(images: Sequence[Sequence[str]]) -> tuple[Ngrams, np.ndarray, np.ndarray]:
    """The n-grams of all references, with each one's image and the length of its reference."""
    if any(isinstance(references, str) or not len(references) for references in images):
        raise DataError("The reward needs a list of one or more reference captions for every image.")
    words = [[*caption_words(reference), _END] for references in images for reference in references]
    ngrams = count_ngrams(words)
    image_of = np.repeat(np.arange(len(images)), [len(references) for references in images])
    lengths = np.array([len(reference) for reference in words], dtype=np.int32)
    return ngrams, image_of[ngrams.captions], lengths[ngrams.captions]


class CiderReward:
    """CIDEr-D with the training split's document frequencies and the end token counted. 1.0 is CIDEr 100.

    `training_references` yields the captions of each training image.
    """

    def __init__(self, training_references: Iterable[Sequence[str]]) -> None:
        images, total, seen = iter(training_references), 0, []
        while chunk := list(islice(images, _IMAGES_AT_ONCE)):
            ngrams, image_of, _ = _reference_ngrams(chunk)
            seen.append(ngrams.hashes[run_starts(ngrams.hashes, image_of)])
            total += len(chunk)
        if not total:
            raise DataError("The reward needs training captions for its document frequencies, and got none.")
        hashes, frequencies = np.unique(np.concatenate(seen), return_counts=True)
        self._rarest_idf = np.log(total)
        # An n-gram of a single image weighs as much as an unseen one, so most need no entry.
        is_shared = frequencies > 1
        # The closing entry keeps every search within the table.
        self._hashes = np.append(hashes[is_shared], np.uint64(2**64 - 1))
        self._idf = np.append(np.log(total / frequencies[is_shared]), self._rarest_idf)
        self._cache: dict[tuple[str, ...], _References] = {}
        self._cached_bytes = 0

    def __call__(
        self, captions: Sequence[str], references: Sequence[Sequence[str]], finished: Sequence[bool] | None = None
    ) -> np.ndarray:
        """One reward for each caption and its list of references. An unfinished caption has no end token."""
        ends = [True] * len(captions) if finished is None else finished
        if not len(captions) == len(references) == len(ends):
            raise DataError(
                f"The reward got {len(captions)} captions, {len(references)} lists of references and "
                f"{len(ends)} finished flags. It needs one of each for every caption."
            )
        if not len(captions):
            return np.zeros(0)
        if any(isinstance(texts, str) for texts in references):
            raise DataError("The reward needs a list of references for each caption, and got a single string.")
        images: dict[tuple[str, ...], int] = {}
        image_of = np.array([images.setdefault(tuple(texts), len(images)) for texts in references])
        words = [caption_words(text) + [_END] * bool(end) for text, end in zip(captions, ends, strict=True)]
        similarities = self._summed_similarities(words, image_of, self._prepared(list(images)))
        return 10 * similarities / (ORDERS * np.array([len(texts) for texts in references]))

    def pairwise(self, captions: Sequence[str], references: Sequence[str]) -> np.ndarray:
        """(captions, references): the score of each caption against each reference alone."""
        words = [[*caption_words(text), _END] for text in (*captions, *references)]
        ngrams, lengths = count_ngrams(words), np.array([len(caption) for caption in words])
        weights, inverse_norms = self._weigh(ngrams)
        ours, others = np.flatnonzero(ngrams.captions < len(captions)), np.flatnonzero(ngrams.captions >= len(captions))
        mine, theirs = matches(ngrams.hashes[ours], ngrams.hashes[others])
        mine, theirs = ours[mine], others[theirs]
        clipped = np.minimum(weights[mine], weights[theirs]) * inverse_norms[mine] * (weights * inverse_norms)[theirs]
        caption, reference = ngrams.captions[mine], ngrams.captions[theirs]
        penalties = np.exp(-((lengths[caption] - lengths[reference]) ** 2) / (2 * _SIGMA**2))
        sums = np.bincount(caption * len(words) + reference, clipped * penalties, len(captions) * len(words))
        return 10 / ORDERS * sums.reshape(len(captions), len(words))[:, len(captions) :]

    def _summed_similarities(
        self, words: list[list[str]], image_of: np.ndarray, images: list[_References]
    ) -> np.ndarray:
        ngrams = count_ngrams(words)
        weights, inverse_norms = self._weigh(ngrams)
        known = _References(*(np.concatenate(field) for field in zip(*images, strict=True)))
        known_image = np.repeat(np.arange(len(images)), [len(image.hashes) for image in images])
        mine, theirs = matches(
            owned_keys(image_of[ngrams.captions], ngrams.hashes), owned_keys(known_image, known.hashes)
        )
        caption = ngrams.captions[mine]
        clipped = np.minimum(weights[mine], known.weights[theirs]) * inverse_norms[mine] * known.unit_weights[theirs]
        gaps = np.array([len(sample) for sample in words])[caption] - known.lengths[theirs]
        penalties = np.exp(-(gaps**2) / (2 * _SIGMA**2))
        return np.bincount(caption, clipped * penalties, minlength=len(words))

    def _weigh(self, ngrams: Ngrams) -> tuple[np.ndarray, np.ndarray]:
        """Each n-gram's tf-idf, and one over the norm of its caption's n-grams of that order."""
        places = np.searchsorted(self._hashes, ngrams.hashes)
        weights = ngrams.counts * np.where(self._hashes[places] == ngrams.hashes, self._idf[places], self._rarest_idf)
        vector = ngrams.captions * ORDERS + ngrams.orders
        norms = np.sqrt(np.bincount(vector, weights**2))
        return weights, 1 / np.where(norms > 0, norms, 1)[vector]

    def _prepared(self, images: list[tuple[str, ...]]) -> list[_References]:
        if new := [image for image in images if image not in self._cache]:
            ngrams, image_of, lengths = _reference_ngrams(new)
            weights, inverse_norms = self._weigh(ngrams)
            fields = (ngrams.hashes, weights, weights * inverse_norms, lengths)
            rows_of = np.split(np.argsort(image_of, kind="stable"), np.cumsum(np.bincount(image_of))[:-1])
            for image, rows in zip(new, rows_of, strict=True):
                self._cache[image] = _References(*(field[rows] for field in fields))
                self._cached_bytes += self._cache[image].size
        prepared = [self._cache[image] for image in images]
        # The newest go first: epochs visit every image in turn, so the oldest entry is no less likely to be needed.
        while self._cached_bytes > _CACHE_BYTES:
            self._cached_bytes -= self._cache.popitem()[1].size
        return prepared
