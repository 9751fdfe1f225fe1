"""The inference module (section 3.3), and an independent classifier as its control.

Both take attribute sequences as ids (batch, length): start token, attributes, end token, padding.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...text.caption_encoder import pad_ids
from ..decoders.base import Context, Rows
from ..decoders.item_attention import ItemAttention
from ..dropout import Dropout
from ..refiners import Nodes
from ..sequence_model import SequenceModel
from .configuration_attribute import AttributeDrivenConfig
from .decoders import Att2inDecoder
from .vocabulary import FIRST_ATTRIBUTE_ID, SPECIAL


class Observation(NamedTuple):
    """One position per attribute, and one for the end token, so that there is always something to attend to."""

    ids: Tensor  # (batch, positions)
    probabilities: Tensor  # (batch, positions)
    attention: Tensor  # (batch, positions, regions)


def attribute_sequences(attributes: list[list[int]]) -> Tensor:
    return pad_ids([[SPECIAL.start, *ids, SPECIAL.end] for ids in attributes], SPECIAL.pad)


def binary_vector(ids: Tensor, size: int) -> Tensor:
    """I_s of eq. 7: (batch, attributes)."""
    return torch.zeros(len(ids), size, device=ids.device).scatter(1, ids, 1.0)[:, FIRST_ATTRIBUTE_ID:]


class RecurrentPredictor(nn.Module):
    def __init__(self, config: AttributeDrivenConfig, size: int) -> None:
        super().__init__()
        self.max_attributes = config.max_attributes
        self.sequence_model = SequenceModel(config, size, SPECIAL, Att2inDecoder(config))

    def prepare(self, image: Nodes, summary: Tensor) -> Context:
        return self.sequence_model.decoder.prepare(image, summary)

    @torch.no_grad()
    def choose(self, context: Context, banned: Tensor) -> Tensor:
        """Greedily, none twice. `banned` is (batch, vocabulary)."""

        def greedy(logits: Tensor, so_far: Tensor, rows: Tensor) -> Tensor:
            if so_far.shape[1] > self.max_attributes:
                return torch.full_like(rows, SPECIAL.end)
            return logits.masked_fill(banned[rows].scatter(1, so_far, True), -torch.inf).argmax(1)

        return self.sequence_model.continue_freely(context, 1, self.max_attributes + 1, greedy)

    def observe(self, context: Context, sequences: Tensor, labels: Tensor | None) -> tuple[Observation, Tensor | None]:
        """Where the module looks for each of `sequences`, and its cross-entropy on `labels`, in one pass."""
        both = [sequences] if labels is None else [sequences, labels]
        length = max(ids.shape[1] for ids in both)
        ids = torch.stack([F.pad(ids, (0, length - ids.shape[1]), value=SPECIAL.pad) for ids in both], dim=1).flatten(
            0, 1
        )
        targets = ids[:, 1:]
        unrolled = self.sequence_model.unroll(ids[:, :-1], targets != SPECIAL.pad, context)
        logits = self.sequence_model.logits(unrolled.outputs).float()  # eq. 6
        losses = unrolled.padded(F.cross_entropy(logits, targets.flatten()[unrolled.positions], reduction="none"))
        assert unrolled.attention is not None
        own = (slice(None, None, len(both)), slice(sequences.shape[1] - 1))
        observation = Observation(targets[own], (-losses[own]).exp(), unrolled.padded(unrolled.attention)[own])
        return observation, None if labels is None else losses[1::2].sum() / (targets[1::2] != SPECIAL.pad).sum()


class IndependentPredictor(nn.Module):
    """Scores every attribute alone, so it can't use their co-occurrence. An attribute's embedding is its query."""

    def __init__(self, config: AttributeDrivenConfig, size: int) -> None:
        super().__init__()
        self.max_attributes = config.max_attributes
        self.classifier = nn.Sequential(
            nn.Linear(config.item_size, config.hidden_size),
            nn.ReLU(),
            Dropout(config.dropout),
            nn.Linear(config.hidden_size, size),
        )
        self.queries = nn.Embedding(size, config.embedding_size)
        self.attention = ItemAttention(config, config.embedding_size)

    def prepare(self, image: Nodes, summary: Tensor) -> Context:
        return {**self.attention.prepare(image), "logits": self.classifier(summary).float()}

    def choose(self, context: Context, banned: Tensor) -> Tensor:
        """As many of the likeliest as are expected to be there; a threshold of one half would leave very few."""
        probabilities = context["logits"].detach().sigmoid().masked_fill(banned, 0)[:, FIRST_ATTRIBUTE_ID:]
        counts = probabilities.sum(1).round().clamp_max(self.max_attributes).nan_to_num().long().tolist()
        ranked = (probabilities.argsort(dim=1, descending=True, stable=True) + FIRST_ATTRIBUTE_ID).tolist()
        chosen = [sorted(ids[:count]) for ids, count in zip(ranked, counts, strict=True)]
        return attribute_sequences(chosen).to(banned.device)

    def observe(self, context: Context, sequences: Tensor, labels: Tensor | None) -> tuple[Observation, Tensor | None]:
        ids, logits = sequences[:, 1:], context["logits"]
        rows = Rows(torch.arange(ids.numel(), device=ids.device), *ids.shape)
        _, weights = self.attention(self.queries(ids.flatten()), context, rows)
        observation = Observation(ids, logits.gather(1, ids).sigmoid(), weights.unflatten(0, ids.shape))
        if labels is None:
            return observation, None
        present = binary_vector(labels, logits.shape[1])
        loss = F.binary_cross_entropy_with_logits(logits[:, FIRST_ATTRIBUTE_ID:], present, reduction="sum")
        return observation, loss / (labels[:, 1:] != SPECIAL.pad).sum()  # per true attribute, like the recurrent loss


PREDICTORS = {"recurrent": RecurrentPredictor, "independent": IndependentPredictor}
