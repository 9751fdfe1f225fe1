"""The n-grams of many captions at once, as 64-bit hashes.

A hash depends on nothing but its words. So no vocabulary is kept, unseen words stay apart, and the order of a
caption's n-grams (and with it the rounding of every sum over them) is the same in any batch and any process.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
import xxhash

ORDERS = 4
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Ngrams(NamedTuple):
    """One element for each different n-gram of each caption."""

    captions: np.ndarray  # the caption's number
    hashes: np.ndarray
    orders: np.ndarray  # n - 1
    counts: np.ndarray


@lru_cache(maxsize=1 << 17)
def _word_hash(word: str) -> int:
    return xxhash.xxh3_64_intdigest(word.encode())


def _scramble(values: np.ndarray) -> np.ndarray:
    values = values * _ODD_MULTIPLIER
    return values ^ (values >> np.uint64(32))


def owned_keys(owners: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """One key for each pair of a number and a hash."""
    return hashes ^ (owners.astype(np.uint64) * _ODD_MULTIPLIER)


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """Where each run of equal rows begins."""
    is_start = np.ones(len(columns[0]), dtype=bool)
    is_start[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(is_start)


def count_ngrams(captions: Sequence[Sequence[str]]) -> Ngrams:
    """Count the 1- to 4-grams of tokenised captions. The result is sorted by hash, then by caption."""
    words = np.fromiter(map(_word_hash, chain.from_iterable(captions)), dtype=np.uint64)
    owner = np.repeat(np.arange(len(captions)), [len(caption) for caption in captions])
    hash_parts, owner_parts, rolling = [words], [owner], words
    for order in range(1, ORDERS):
        rolling = _scramble(rolling[:-1]) + words[order:]
        within_caption = owner[order:] == owner[:-order]
        hash_parts.append(rolling[within_caption])
        owner_parts.append(owner[order:][within_caption])
    hashes, owners = np.concatenate(hash_parts), np.concatenate(owner_parts)
    orders = np.repeat(np.arange(ORDERS), [len(part) for part in hash_parts])
    by_hash = np.argsort(hashes, kind="stable")
    starts = run_starts(hashes[by_hash], owners[by_hash])
    first = by_hash[starts]
    return Ngrams(owners[first], hashes[first], orders[first], np.diff(starts, append=len(hashes)))


def matches(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All pairs of places that hold equal keys, in the order of `left`, then of `right`."""
    order = np.argsort(right, kind="stable")
    ordered = right[order]
    first = np.searchsorted(ordered, left)
    counts = np.searchsorted(ordered, left, side="right") - first
    steps = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(np.arange(len(left)), counts), order[np.repeat(first, counts) + steps]
