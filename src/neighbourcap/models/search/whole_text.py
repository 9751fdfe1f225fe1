"""Keeps a caption to whole characters and whole words. A rare one is spelled with several tokens."""

import codecs
from collections.abc import Callable
from functools import lru_cache
from typing import Self

import torch
from torch import Tensor

from ...text.caption_encoder import CaptionEncoder
from ...text.words import word_ends
from .guide import Guide, Request

_LONGEST_CHARACTER = 4  # in bytes


class WholeText(Guide):
    """Rules out tokens that stand for no text or would break a character, and drops a word that a limit cut."""

    def __init__(self, request: Request) -> None:
        self.special = request.special
        self.encoder = request.encoder if request.encoder and request.encoder.spells_words else None
        unwritten = [*self.special.unwritten, *(_breaking(self.encoder, b"") if self.encoder else ())]
        self.unwritten = torch.tensor(unwritten, device=request.prompts.device)

    @classmethod
    def for_request(cls, request: Request) -> Self:
        return cls(request)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        allowed = scores.index_fill(1, self.unwritten, -torch.inf)
        if self.encoder is not None:
            pieces = self.encoder.pieces
            for row, ids in enumerate(input_ids[:, -_LONGEST_CHARACTER:].tolist()):
                if not pieces[ids[-1]].isascii() and (begun := _unfinished(b"".join(pieces[token] for token in ids))):
                    allowed[row] = scores[row]
                    allowed[row, _breaking(self.encoder, begun)] = -torch.inf
        return allowed

    def kept_tokens(self, ids: list[int], following: Callable[[], int]) -> int:
        if self.encoder is None:
            return len(ids)
        pieces = [self.encoder.pieces[token] for token in ids]
        if _unfinished(b"".join(pieces)):
            return max(word_ends(pieces))
        if (after := following()) == self.special.end:
            return len(ids)
        return max(count for count in word_ends([*pieces, self.encoder.pieces[after]]) if count <= len(ids))


def _unfinished(text: bytes) -> bytes:
    """The bytes of a last character that isn't whole yet."""
    return text[codecs.utf_8_decode(text, "replace", False)[1] :]


@lru_cache(maxsize=512)
def _breaking(encoder: CaptionEncoder, begun: bytes) -> Tensor:
    """The tokens that can't follow the bytes `begun` in UTF-8."""

    def breaks(piece: bytes) -> bool:
        if piece[:1].isascii():
            return bool(begun)
        try:
            used = codecs.utf_8_decode(begun + piece)[1]
        except UnicodeDecodeError:
            return True
        return b"\xed\xa0" <= (begun + piece)[used:] < b"\xee"  # Python waits on half a surrogate

    return torch.tensor([token for token, piece in enumerate(encoder.pieces) if breaks(piece)], dtype=torch.long)
