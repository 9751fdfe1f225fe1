from ..decoders.base import DECODERS
from ..families import register_family
from ..modeling_base import CaptionModel
from .configuration_aia import AiAConfig


@register_family("aia")
class AiAForImageCaptioning(CaptionModel):
    """*Neighbours Matter*: the AiA refiner before an FC, UpDown or AoA decoder."""

    config: AiAConfig
    config_class = AiAConfig

    def __init__(self, config: AiAConfig) -> None:
        super().__init__(config, DECODERS[config.decoder_type](config))
        self.post_init()
