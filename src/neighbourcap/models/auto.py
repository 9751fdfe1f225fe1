"""Registers the models with transformers' Auto classes."""

from typing import Any

from transformers import AutoConfig, AutoModel, AutoModelForImageTextToText, AutoProcessor

from .aia.modeling_aia import AiAForImageCaptioning
from .attribute.modeling_attribute import AttributeDrivenForImageCaptioning
from .ensemble import CaptionEnsemble
from .modeling_base import CaptionModel
from .processing import CaptionProcessor

# By the name that a recipe gives as its `family`.
FAMILIES: dict[str, type[CaptionModel]] = {"aia": AiAForImageCaptioning, "attribute": AttributeDrivenForImageCaptioning}

_MODELS: list[Any] = [*FAMILIES.values(), CaptionEnsemble]
for _model in _MODELS:
    AutoConfig.register(_model.config_class.model_type, _model.config_class)
    AutoModel.register(_model.config_class, _model)
    AutoModelForImageTextToText.register(_model.config_class, _model)
    AutoProcessor.register(_model.config_class, CaptionProcessor)
