"""Embeddings, a decoder and an output layer: the time loops that captions and attributes share."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import SettingError
from ..text.caption_encoder import IGNORED_LABEL
from ..text.tokenizers import SpecialTokens
from .configuration_base import CaptionConfig
from .decoders.base import Context, Decoder, Rows, State, Step
from .decoders.loop_linear import LoopLinear, loop_linear, time_loop
from .dropout import Dropout
from .refiners import Nodes


class Unrolled(NamedTuple):
    """Results for the real tokens only."""

    outputs: Tensor  # (tokens, hidden_size)
    attention: Tensor | None  # (tokens, items)
    positions: Tensor  # (tokens,), in the flattened (rows, length)
    shape: torch.Size
    state: State  # after each row's last real token

    def padded(self, values: Tensor) -> Tensor:
        """(tokens, ...) to (rows, length, ...), with zeros for padding."""
        spread = values.new_zeros(self.shape.numel(), *values.shape[1:]).index_copy(0, self.positions, values)
        return spread.unflatten(0, self.shape)


class SequenceModel(nn.Module):
    def __init__(self, config: CaptionConfig, vocab_size: int, special: SpecialTokens, decoder: Decoder) -> None:
        super().__init__()
        self.decoder, self.special = decoder, special
        self.embedding = nn.Embedding(vocab_size, config.embedding_size)
        nn.init.normal_(self.embedding.weight, std=config.embedding_size**-0.5)
        self.dropout = Dropout(config.dropout)
        self.shares_embeddings = config.share_embeddings
        self.output = LoopLinear(config.hidden_size, config.embedding_size if config.share_embeddings else vocab_size)
        self.output_bias = nn.Parameter(torch.zeros(vocab_size)) if config.share_embeddings else None

    def embed(self, ids: Tensor) -> Tensor:
        # The table is small enough to serve as the output layer; as an input it needs unit variance.
        return self.embedding(ids) * self.embedding.embedding_dim**0.5

    def word_parameters(self) -> list[nn.Parameter]:
        return []

    def read_neighbours(self, ids: Tensor, words: Nodes) -> Context:
        """What it wants to know of the neighbours' captions, beyond what the refiner took from them."""
        return {}

    def logits(self, outputs: Tensor) -> Tensor:
        projected = self.output(self.dropout(outputs))
        return loop_linear(projected, self.embedding.weight, self.output_bias) if self.shares_embeddings else projected

    def _words(self, ids: Tensor) -> Tensor:
        if self.training or not ids.is_cpu:
            return self.decoder.word_projection(self.dropout(self.embed(ids)))
        distinct, places = ids.unique(return_inverse=True)  # without dropout, a word is projected once
        return self.decoder.word_projection(self.embed(distinct)).index_select(0, places)

    def _initial_state(self, context: Context) -> State:
        return self.decoder.initial_state(context)

    def _step(self, ids: Tensor, words: Tensor, state: State, context: Context, rows: Rows) -> Step:
        return self.decoder.step(words, state, context, rows)

    def unroll(
        self, ids: Tensor, mask: Tensor, context: Context, state: State | None = None, own_word_share: float = 0.0
    ) -> Unrolled:
        """Read the tokens of `ids` (rows, length) that `mask` marks; padding costs nothing, wherever it is.

        Row r belongs to image r // (rows / images). `own_word_share` is the chance of scheduled sampling.
        """
        images = len(next(iter(context.values())))
        if len(ids) % images:
            raise SettingError(f"{len(ids)} sequences can't be shared evenly among {images} images.")
        mask = mask.cpu()  # the plan is made on the host, so that a GPU is never waited for
        # Longest rows first, so that the running ones are always a prefix.
        lengths, order = mask.sum(1).sort(descending=True, stable=True)
        real_first = mask[order].logical_not().byte().argsort(dim=1, stable=True)
        running = torch.arange(ids.shape[1])[:, None] < lengths
        positions = (order[:, None] * ids.shape[1] + real_first).T[running]
        counts = [count for count in running.sum(1).tolist() if count]
        if not counts:
            raise SettingError("There is no token to read: every position is padding or has an ignored label.")
        order, positions = (part.to(ids.device, non_blocking=ids.is_cuda) for part in (order, positions))
        rows = Rows(order, images, len(ids) // images)
        if state is None:
            state = tuple(map(rows.of_image, self._initial_state(context)))
        else:
            state = tuple(part.index_select(0, order) for part in state)

        tokens = ids.flatten()[positions]
        inputs = tokens.split(counts) if own_word_share else self._words(tokens).split(counts)
        outputs: list[Tensor] = []
        attention, finished = [], []
        with time_loop():
            for count, own, words in zip(counts, tokens.split(counts), inputs, strict=True):
                if count < len(state[0]):
                    state, done = zip(*(part.split([count, len(part) - count]) for part in state), strict=True)
                    finished.append(done)
                if own_word_share:
                    words = self._words(own := self._mix_in_own(own, outputs[-1], own_word_share) if outputs else own)
                output, state, weights = self._step(own, words, state, context, rows._replace(numbers=order[:count]))
                outputs.append(output)
                attention += [] if weights is None else [weights]
        unsorted = order.argsort()
        state = tuple(torch.cat(parts).index_select(0, unsorted) for parts in zip(state, *finished[::-1], strict=True))
        return Unrolled(torch.cat(outputs), torch.cat(attention) if attention else None, positions, ids.shape, state)

    @torch.no_grad()
    def _mix_in_own(self, tokens: Tensor, previous_outputs: Tensor, share: float) -> Tensor:
        own = draw(self.logits(previous_outputs[: len(tokens)]))
        return torch.where(torch.rand(len(tokens), device=tokens.device) < share, own, tokens)

    def sample(
        self, context: Context, per_image: int, max_steps: int, unwritten: list[int], temperature: float
    ) -> tuple[Tensor, Tensor]:
        """Drawn sequences, and the negative log-probability of the token after each position, with its gradient."""
        steps: list[tuple[Tensor, Tensor]] = []
        banned = torch.tensor(unwritten, device=self.embedding.weight.device)

        def choose(logits: Tensor, so_far: Tensor, rows: Tensor) -> Tensor:
            logits = (logits.float() / temperature).index_fill_(1, banned, -torch.inf)
            chosen = draw(logits.detach())
            steps.append((rows, F.cross_entropy(logits, chosen, reduction="none")))
            return chosen

        ids = self.continue_freely(context, per_image, max_steps, choose)
        columns = [losses.new_zeros(len(ids)).index_copy(0, rows, losses) for rows, losses in steps]
        return ids, F.pad(torch.stack(columns, dim=1), (0, 1))

    def continue_freely(
        self, context: Context, per_image: int, max_steps: int, choose: Callable[[Tensor, Tensor, Tensor], Tensor]
    ) -> Tensor:
        """Sequences (images x per_image, length) from the start token; finished ones cost nothing.

        `choose(logits, tokens so far, row numbers)` picks the next token of each running row.
        """
        start = self._initial_state(context)
        device = start[0].device
        rows = Rows(torch.arange(len(start[0]) * per_image, device=device), len(start[0]), per_image)
        state = tuple(map(rows.of_image, start))
        ids = torch.full((len(rows.numbers), max_steps + 1), self.special.pad, device=device)
        ids[:, 0] = self.special.start
        with time_loop():
            for length in range(1, max_steps + 1):
                so_far = ids[rows.numbers, :length]
                output, state, _ = self._step(so_far[:, -1], self._words(so_far[:, -1]), state, context, rows)
                chosen = ids[rows.numbers, length] = choose(self.logits(output), so_far, rows.numbers)
                going_on = (chosen != self.special.end).nonzero()[:, 0]
                if not len(going_on):
                    break
                if len(going_on) < len(chosen):
                    rows = rows._replace(numbers=rows.numbers[going_on])
                    state = tuple(part.index_select(0, going_on) for part in state)
        return ids[:, : length + 1]


def draw(logits: Tensor) -> Tensor:
    """One token per row. Inverting the cumulative sum needs one random number a row; multinomial takes one a token."""
    cumulative = logits.float().softmax(-1).cumsum(-1)
    threshold = (1 - torch.rand_like(cumulative[:, :1])) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, threshold).squeeze(1).clamp_max(logits.shape[1] - 1)


def next_labels(labels: Tensor) -> tuple[Tensor, Tensor]:
    """The label that each position predicts, and the positions that have to be read for them."""
    targets = F.pad(labels[:, 1:], (0, 1), value=IGNORED_LABEL)
    return targets, (targets != IGNORED_LABEL).flip(1).cumsum(1).flip(1) > 0
