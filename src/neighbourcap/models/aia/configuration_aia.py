from dataclasses import field
from typing import Any, ClassVar

from ...errors import SettingError
from ..configuration_base import CaptionConfig


class AiAConfig(CaptionConfig):
    """The captioner of *Neighbours Matter*. `refiner=None` is its baseline, `captions_per_neighbour=0` its "In"."""

    model_type = "neighbourcap_aia"

    decoder_type: str = "updown"
    aoa_encoder_layers: int = 0
    aoa_heads: int = 4
    open_attributes: int = 0  # how many of a photo's keywords the decoder reads
    wants_keyword: bool = True
    neighbour_pointer: bool = False  # whether the decoder also attends to the words of the neighbours' captions
    keywords: list[Any] = field(default_factory=list)  # pairs of a word and its kind, in the order of their vectors

    derived: ClassVar[frozenset[str]] = CaptionConfig.derived | {"keywords"}
    adjustable: ClassVar[frozenset[str]] = CaptionConfig.adjustable | {"wants_keyword"}
    may_be_zero: ClassVar[frozenset[str]] = CaptionConfig.may_be_zero | {"aoa_encoder_layers", "open_attributes"}

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        reads_captions = self.reads_neighbours and self.captions_per_neighbour
        if self.neighbour_pointer and (self.open_attributes or not reads_captions):
            raise SettingError(
                "neighbour_pointer needs a refiner that reads the neighbours' captions, and no open_attributes."
            )
        if self.open_attributes and self.tokenizer_type != "open":
            raise SettingError("open_attributes spells words that it never saw, so it needs tokenizer_type=open.")

    @property
    def needs_text_tower(self) -> bool:
        return self.open_attributes > 0
