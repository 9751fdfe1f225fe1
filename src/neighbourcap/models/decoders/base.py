"""The interface of a decoder, and the registry of decoders."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from ...registry import Registry
from ..refiners import Nodes

Context = dict[str, Tensor]  # what a decoder computes once per image; the first axis is the image
State = tuple[Tensor, ...]  # the first axis is the row


class Rows(NamedTuple):
    """The sequences that are still running.

    Each image has `per_image` of them (its captions, beams or samples), which share its context without copying it.
    """

    numbers: Tensor  # (rows,), positions among images x per_image
    images: int
    per_image: int

    def of_image(self, values: Tensor) -> Tensor:
        """(images, ...) to (rows, ...)."""
        return values.index_select(0, self.numbers // self.per_image)

    def by_image(self, values: Tensor) -> Tensor:
        """(rows, ...) to (images, per_image, ...), with zeros for finished sequences."""
        spread = values.new_zeros(self.images * self.per_image, *values.shape[1:]).index_copy(0, self.numbers, values)
        return spread.unflatten(0, (self.images, self.per_image))

    def by_row(self, values: Tensor) -> Tensor:
        """The inverse of `by_image`."""
        return values.flatten(0, 1).index_select(0, self.numbers)


class Step(NamedTuple):
    output: Tensor  # (rows, hidden_size)
    state: State
    attention: Tensor | None = None  # (rows, items)


class Decoder(nn.Module):
    """One recurrent step. Embeddings, the time loop and the output layer belong to `SequenceModel`."""

    # Applied to word embeddings before `step`. Under teacher forcing it runs once for all steps.
    word_projection: nn.Module

    def prepare(self, image: Nodes, summary: Tensor) -> Context:
        raise NotImplementedError

    def initial_state(self, context: Context) -> State:
        """One row per image."""
        raise NotImplementedError

    def step(self, words: Tensor, state: State, context: Context, rows: Rows) -> Step:
        raise NotImplementedError


DECODERS: Registry[Callable[[Any], Decoder]] = Registry("decoder")
register_decoder = DECODERS.register
