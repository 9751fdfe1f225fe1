"""*Neighbours Matter*. Its equations are in refiner.py, and its three decoders in ../decoders."""

from ..decoders.base import DECODERS
from ..families import register_family
from ..open_attributes.modeling import WithOpenAttributes
from .configuration_aia import AiAConfig
from .pointing import PointingModel


@register_family("aia")
class AiAForImageCaptioning(WithOpenAttributes):
    """The AiA refiner mixes a photo's neighbours into its regions, and an FC, UpDown or AoA decoder reads those."""

    config: AiAConfig
    config_class = AiAConfig

    def __init__(self, config: AiAConfig) -> None:
        super().__init__(config, DECODERS[config.decoder_type](config))
        if config.neighbour_pointer:
            self.language_model = PointingModel(config, self.special, self.language_model.decoder)
        self.post_init()
