"""Captions to padded ids and back, in bulk."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import regex
import torch
from tokenizers import Tokenizer, models
from torch import Tensor

from .normalising import tidy_caption
from .tokenizers import SpecialTokens
from .words import FUNCTION_WORDS

IGNORED_LABEL = -100
# A byte-level vocabulary writes printable bytes as themselves, and the others as the characters from 256 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE}
_BYTE_OF |= {chr(256 + rank): byte for rank, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))}


class CaptionEncoder:
    """Works on its own copy of the tokenizer, since the wrapper's calls change its padding and truncation."""

    def __init__(self, tokenizer: Any) -> None:
        self._backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_padding()
        self._backend.no_truncation()
        self.special = SpecialTokens.of(tokenizer)
        self.spells_words = isinstance(self._backend.model, models.BPE)

    @cached_property
    def pieces(self) -> list[bytes]:
        """What each token adds to a caption, in UTF-8."""
        tokens = [self._backend.id_to_token(token) or "" for token in range(self._backend.get_vocab_size())]
        pieces = [bytes(map(_BYTE_OF.__getitem__, t)) if self.spells_words else f" {t}".encode() for t in tokens]
        return [b"" if token in self.special else piece for token, piece in enumerate(pieces)]

    def _matching(self, pattern: str) -> Tensor:
        matches = regex.compile(pattern).fullmatch
        return torch.tensor([bool(matches(piece.decode(errors="replace"))) for piece in self.pieces])

    @cached_property
    def is_mark(self) -> Tensor:
        """Which tokens are punctuation alone."""
        return self._matching(r" ?\p{P}+")

    @cached_property
    def is_stop(self) -> Tensor:
        """Which tokens end a sentence, in any script."""
        return self._matching(r" ?\p{P}*\p{Sentence_Terminal}\p{P}*")

    @cached_property
    def is_glued(self) -> Tensor:
        """Which tokens add Latin letters to the word before them."""
        return self._matching(r"\p{Latin}.*")

    @cached_property
    def is_telling(self) -> Tensor:
        """Which tokens are a word of three letters or more that says something about a photo."""
        is_function_word = [piece.decode(errors="replace").strip().lower() in FUNCTION_WORDS for piece in self.pieces]
        return self._matching(r" \p{Latin}{3,}") & ~torch.tensor(is_function_word)

    def tokens(self, captions: Sequence[str]) -> list[list[int]]:
        self._backend.encode_special_tokens = True  # set here because a copied tokenizer forgets it
        # One by one: the batch call's threads would fight torch's for the cores.
        return [self._backend.encode(tidy_caption(text), add_special_tokens=False).ids for text in captions]

    def targets(self, captions: Sequence[str], max_tokens: int | None = None) -> dict[str, Tensor]:
        """`input_ids` and `labels`. An empty caption has no labels, and one that is cut has no end token."""
        limit = None if max_tokens is None else max_tokens + 2
        pad, start, end, _ = self.special
        input_ids = pad_ids([[start, *ids, end][:limit] if ids else [] for ids in self.tokens(captions)], pad)
        return {"input_ids": input_ids, "labels": input_ids.masked_fill(input_ids == pad, IGNORED_LABEL)}

    def prompts(self, prefixes: Sequence[str]) -> dict[str, Tensor]:
        """Beginnings of captions, padded on the left, for `generate` to continue."""
        input_ids = pad_ids([[*ids[::-1], self.special.start] for ids in self.tokens(prefixes)], self.special.pad).flip(
            1
        )
        return {"input_ids": input_ids, "attention_mask": (input_ids != self.special.pad).long()}

    def texts(self, ids: Tensor) -> list[str]:
        return [tidy_caption(self._backend.decode(row, skip_special_tokens=True)) for row in ids.tolist()]


def pad_ids(sequences: Sequence[Sequence[int]], pad: int) -> Tensor:
    padded = np.full((len(sequences), max([1, *map(len, sequences)])), pad, dtype=np.int64)
    for row, sequence in zip(padded, sequences, strict=True):
        row[: len(sequence)] = sequence
    return torch.from_numpy(padded)
