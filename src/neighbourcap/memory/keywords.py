"""Attributes from an open vocabulary: a photo is scored against the text tower's vector of every word."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..text.keywords import Keyword
from ..text.words import caption_words

_SHARPNESS = 100.0  # about the factor by which SigLIP and CLIP multiply their cosines
_CENTRING = 0.5  # some words are near to every photo, and lose this much of that
_LONGEST_TERM = 3  # in words
_LISTED_FROM, _MOST_LISTED = 0.08, 5
# The caption must name a thing that has this share of the photo, unless training captions name it often anyway.
_WANTED_FROM, _FAMILIAR_FROM = 0.4, 3e-4
_SCENE_FROM = 0.3
_PRECISE_FROM = 0.7  # "cobra" takes the place of "snake" if it has this much of the snakes' share


class KeywordIndex(nn.Module):
    """`kinds` maps each word to its everyday word. A kind's share of a photo includes those of its words."""

    vectors: Tensor  # (words, width), of length 1
    centre: Tensor  # the mean direction of the training photos
    is_thing: Tensor
    frequency: Tensor  # the share of the training captions that hold the word

    def __init__(self, kinds: Mapping[str, str], width: int) -> None:
        super().__init__()
        self._list(kinds)
        self.register_buffer("vectors", torch.zeros(len(kinds), width))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("is_thing", torch.zeros(len(kinds), dtype=torch.bool))
        self.register_buffer("frequency", torch.zeros(len(kinds)))

    def _list(self, kinds: Mapping[str, str]) -> None:
        self.words = list(kinds)
        self.rows = {word: row for row, word in enumerate(kinds)}
        self.kind_rows = torch.tensor([self.rows[kind] for kind in kinds.values()], dtype=torch.long, device="cpu")

    @property
    def kinds(self) -> dict[str, str]:
        return {word: self.words[kind] for word, kind in zip(self.words, self.kind_rows.tolist(), strict=True)}

    def add(self, keywords: Mapping[str, Keyword], vectors: Tensor) -> None:
        """Words that it doesn't have yet, with the text tower's vector for each."""
        self._list(self.kinds | {word: keyword.kind for word, keyword in keywords.items()})
        is_thing = torch.tensor([keyword.is_thing for keyword in keywords.values()])
        self.vectors = torch.cat([self.vectors, F.normalize(vectors).to(self.vectors)])
        self.is_thing = torch.cat([self.is_thing, is_thing.to(self.is_thing)])
        self.frequency = F.pad(self.frequency, (0, len(keywords)))

    def fit(self, pooled: Tensor, captions: Iterable[str]) -> None:
        self.centre.copy_(F.normalize(pooled.float()).mean(0))
        counts, total = Counter[int](), 0
        for words in map(caption_words, captions):
            counts.update({row for row, _, _ in self.terms_in(words)})
            total += 1
        self.frequency[list(counts)] = torch.tensor(list(counts.values()), dtype=self.frequency.dtype) / total

    def terms_in(self, words: Sequence[str]) -> Iterator[tuple[int, int, int]]:
        """The row, the start and the end of each listed term among lower-case words. The longest wins."""
        end = 0
        for start in range(len(words)):
            for stop in range(min(start + _LONGEST_TERM, len(words)), start, -1) if start >= end else ():
                if (row := self.rows.get(" ".join(words[start:stop]))) is not None:
                    yield row, start, (end := stop)
                    break

    @property
    def is_unfamiliar_thing(self) -> Tensor:
        return self.is_thing & (self.frequency < _FAMILIAR_FROM)

    def directions(self, rows: Tensor) -> Tensor:
        """What sets these words apart from the others, as unit vectors."""
        return F.normalize(self.vectors[rows] - self.vectors.mean(0), dim=-1)

    @torch.no_grad()
    def shares(self, pooled: Tensor, banned: Sequence[Iterable[str]] = ()) -> Tensor:
        """(photos, words). Banning a kind bans its words too."""
        kinds = self.kind_rows.to(self.vectors.device)
        with torch.autocast(self.vectors.device.type, enabled=False):
            directions = F.normalize(pooled.to(self.vectors.device).float()) - _CENTRING * self.centre.float()
            own = (_SHARPNESS * directions @ self.vectors.float().T).softmax(1)
        shares = own.index_add(1, kinds, own * (kinds != torch.arange(len(kinds), device=kinds.device)))
        for photo, words in enumerate(banned):
            for row in (self.rows[word] for word in words if word in self.rows):
                shares[photo, row] = shares[photo, kinds == row] = 0
        return shares

    def listed(self, shares: Tensor) -> list[dict[str, float]]:
        """Each photo's keywords and their shares, the best first. There is always one."""
        best = shares.topk(min(_MOST_LISTED, len(self.words)))
        return [
            {self.words[row]: share for row, share in zip(rows, own, strict=True) if share >= min(_LISTED_FROM, own[0])}
            for rows, own in zip(best.indices.tolist(), best.values.tolist(), strict=True)
        ]

    def wanted(self, shares: Tensor) -> list[list[str]]:
        """For each photo the thing that its caption must name, if there is one that the decoder would miss."""
        wanted, kinds, is_open = [], self.kind_rows, self.is_unfamiliar_thing.cpu()
        for own in shares.cpu():
            kind = int(kinds[own.argmax()])
            members = own.masked_fill((kinds != kind) | (torch.arange(len(own)) == kind), 0)
            row = int(members.argmax()) if members.max() >= _PRECISE_FROM * own[kind] else kind
            wanted.append([self.words[row]] if own[kind] >= _WANTED_FROM and is_open[kind] else self._in_scene(own))
        return wanted

    def _in_scene(self, shares: Tensor) -> list[str]:
        """A place or an activity that the decoder doesn't know takes most of its thing's share, as gymnastics does."""
        scene, thing = shares.topk(2).indices.tolist() if len(shares) > 1 else (0, 0)
        is_new_scene = not self.is_thing[scene] and self.frequency[scene] < _FAMILIAR_FROM
        are_seen = shares[scene] >= _SCENE_FROM and shares[thing] >= _LISTED_FROM
        return [self.words[thing]] if is_new_scene and are_seen and self.is_unfamiliar_thing[thing] else []
