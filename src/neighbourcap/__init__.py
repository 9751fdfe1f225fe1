"""Image captioning with a memory of similar photos. Importing it registers its models with the Auto classes.

`__init__.pyi` lists the public names. The modules below are private.
"""

from importlib.metadata import version

import lazy_loader

from .import_hook import import_after

__version__ = version("neighbourcap")
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Importing these registers the models, which takes torch. Nobody can tell the difference until an Auto class is there.
import_after(
    "transformers.models.auto.configuration_auto",
    [f"{__name__}.models.{module}" for module in ("aia.modeling_aia", "attribute.modeling_attribute", "ensemble")],
)
