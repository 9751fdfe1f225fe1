"""What speaks for a word: the attributes' scores of the second paper, and the neighbours' vote of the first."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_SHARPNESS = 100.0  # about the factor by which SigLIP multiplies its cosines
_CENTRING = 0.5  # some words are near to every photo, and lose this much of that
_VOTERS = 64
_FEWEST_VOTES = 2e-3


def log_of(shares: Tensor) -> Tensor:
    return (shares + _FEWEST_VOTES).log() / 3 + 1


class Attributes(nn.Module):
    """Scores each word by the text tower's vector for it, so a word needs no photo that shows it."""

    vectors: Tensor  # (words, width), of length 1
    centre: Tensor  # the mean direction of the training photos
    usual: Tensor  # (2, words): the mean and the spread of each word's cosine
    kin: Tensor  # (2, pairs): a word, and one of its broader words

    def __init__(self, words: int, width: int, pairs: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(words, width))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("usual", torch.ones(2, words))
        self.register_buffer("kin", torch.zeros(2, pairs, dtype=torch.long))

    def scores(self, pooled: Tensor) -> Tensor:
        """(photos, words), whose softmax is each word's share of a photo."""
        return self._scores(F.normalize(pooled) @ self.vectors.T)

    def _scores(self, cosines: Tensor) -> Tensor:
        return _SHARPNESS * (cosines - _CENTRING * self.usual[0])

    def forward(self, pooled: Tensor) -> list[Tensor]:
        scores = self._scores(cosines := F.normalize(pooled) @ self.vectors.T)
        shares = scores.softmax(1)
        with_narrower = shares.index_add(1, self.kin[1], shares[:, self.kin[0]])
        unusual = (cosines - self.usual[0]) / self.usual[1]
        behind_the_best = (scores - scores.amax(1, keepdim=True)) / 5 + 1
        return [behind_the_best, log_of(with_narrower), with_narrower, unusual / 2]


class Patches(nn.Module):
    """Scores each word in each region, with maps that are learned from which words a photo's captions hold."""

    mean: Tensor  # (2, width), of the pooled output and of the cells
    spread: Tensor
    words: Tensor  # (words, size)
    bias: Tensor

    def __init__(self, words: int, width: int, size: int) -> None:
        super().__init__()
        self.whole, self.cell = nn.Linear(width, size, bias=False), nn.Linear(width, size, bias=False)
        self.register_buffer("mean", torch.zeros(2, width))
        self.register_buffer("spread", torch.ones(2, width))
        self.register_buffer("words", torch.zeros(words, size))
        self.register_buffer("bias", torch.zeros(words))

    def standardised(self, regions: Tensor) -> tuple[Tensor, Tensor]:
        return (regions[:, 0] - self.mean[0]) / self.spread[0], (regions[:, 1:] - self.mean[1]) / self.spread[1]

    def forward(self, regions: Tensor) -> tuple[Tensor, Tensor]:
        """The scores of the whole photo (photos, words), and of its cells (photos, cells, words)."""
        whole, cells = self.standardised(regions)
        return self.whole(whole) @ self.words.T, self.cell(cells) @ self.words.T


class Voters(nn.Module):
    """Described scenes, each with a key and its words. The nearest to a photo vote for theirs."""

    axes: Tensor  # (width, size): the keys keep only their main directions, which halves the file
    keys: Tensor  # (scenes, size)
    words: Tensor  # (scenes, slots): rows of the lexicon; an empty slot holds one more than the last row
    stress: Tensor  # (scenes, slots): how much of the scene's captions hold the word

    def __init__(self, scenes: int, slots: int, width: int, size: int, sharpness: tuple[float, float]) -> None:
        super().__init__()
        self.sharpness = sharpness
        self.register_buffer("axes", torch.zeros(width, size))
        self.register_buffer("keys", torch.zeros(scenes, size))
        self.register_buffer("words", torch.zeros(scenes, slots, dtype=torch.long))
        self.register_buffer("stress", torch.zeros(scenes, slots))

    def forward(self, directions: Tensor, words: int) -> tuple[list[Tensor], Tensor]:
        """The votes, each (photos, words), and the nearest scenes."""
        likeness, nearest = (directions @ self.axes @ self.keys.T).topk(min(_VOTERS, len(self.keys)))
        slots, stress = self.words[nearest].flatten(1), self.stress[nearest]

        def vote(sharpness: float, weights: Tensor) -> Tensor:
            ballots = ((sharpness * likeness).softmax(1)[..., None] * weights).flatten(1)
            return ballots.new_zeros(len(slots), words + 1).scatter_add_(1, slots, ballots)[:, :-1]

        (narrow, wide), is_listed = self.sharpness, torch.ones_like(stress)
        near, far, said = vote(narrow, is_listed), vote(wide, is_listed), vote(narrow, stress)
        return [near, log_of(near), log_of(far), said, 4 * likeness[:, :1].expand_as(near) - 2], nearest
