"""What goes into `forward` and comes out of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from torch import Tensor
from transformers.utils import ModelOutput

from ..memory.retriever import Retrieved
from .decoders.base import Context, State


@dataclass
class Encoding:
    """All that decoding needs of a batch of images. It serves every caption, beam and sample of each."""

    context: Context
    retrieved: Callable[[], list[Retrieved] | None] = lambda: None  # searches on its first call, and only then
    steering: list[dict[str, int]] | None = None  # per image, 1 for a wanted word and -1 for an unwanted one
    losses: dict[str, Any] = field(default_factory=dict)  # a family's own, by their names in its output
    details: Any = None  # whatever else the captioner that made it wants back
    wanted: Sequence[Sequence[str]] = ()  # per image, the words that the user asked for
    look: Callable[[], list[Any]] | None = None  # the check of words, if there is one for these features

    def __len__(self) -> int:
        return len(next(iter(self.context.values())))


@dataclass
class ForwardOptions:
    """The keywords of `forward` that change how it computes, and not what it reads."""

    use_cache: bool | None = False
    output_logits: bool = True  # training is faster without, since unlabelled positions are skipped
    output_attentions: bool | None = False
    output_hidden_states: bool | None = False
    return_dict: bool | None = True
    label_smoothing: float = 0.0
    scheduled_sampling: float = 0.0
    temperature: float = 1.0
    num_samples: int = 0  # draws this many `sequences` per image, and gives their `token_losses`
    num_items_in_batch: Tensor | int | None = None  # the labels in all batches of one step of transformers' Trainer

    @classmethod
    def taken_from(cls, keywords: dict[str, Any]) -> Self:
        return cls(**{option.name: keywords.pop(option.name) for option in fields(cls) if option.name in keywords})


@dataclass
class DecoderCache:
    """The recurrent state of each decoder, between the steps of `generate`."""

    states: Sequence[State]
    length: int
    is_compileable = False

    def get_seq_length(self) -> int:
        return self.length

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self.states = [tuple(part.index_select(0, beam_idx) for part in state) for state in self.states]


@dataclass
class CaptionOutput(ModelOutput):
    """A family with losses of its own adds a field `<name>_loss` for each. `loss` includes them."""

    loss: Tensor | None = None
    logits: Tensor | None = None  # (rows, length, vocabulary); position t predicts token t + 1
    cache: DecoderCache | None = None
    attentions: tuple[Tensor, ...] | None = None  # one (rows, length, items), where the decoder attends
    token_losses: Tensor | None = None  # (rows, length), zero where nothing is predicted
    sequences: Tensor | None = None  # (rows, length), with `num_samples`

    def family_losses(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.items() if name.endswith("_loss")}
