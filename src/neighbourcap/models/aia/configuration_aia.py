from typing import ClassVar

from ..configuration_base import CaptionConfig


class AiAConfig(CaptionConfig):
    """The captioner of *Neighbours Matter*. `refiner=None` is its baseline, `captions_per_neighbour=0` its "In"."""

    model_type = "neighbourcap_aia"

    decoder_type: str = "updown"
    aoa_encoder_layers: int = 0
    aoa_heads: int = 4

    may_be_zero: ClassVar[frozenset[str]] = CaptionConfig.may_be_zero | {"aoa_encoder_layers"}
