"""The registry of model families. Registering one also makes it known to transformers' Auto classes."""

from collections.abc import Callable
from typing import Any, TypeVar

from transformers import AutoConfig, AutoModel, AutoModelForImageTextToText, AutoProcessor
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from ..errors import SettingError
from .processing import CaptionProcessor

STEERING = ("attributes", "banned_attributes")  # each is words, or words for each image
Model = TypeVar("Model", bound=type)
FAMILIES: dict[str, Any] = {}  # subclasses of `CaptionModel`, by the name that a recipe gives as its `family`


def register_auto_classes(model: Any) -> None:
    AutoConfig.register(model.config_class.model_type, model.config_class)
    AutoModel.register(model.config_class, model)
    AutoModelForImageTextToText.register(model.config_class, model)
    AutoProcessor.register(model.config_class, CaptionProcessor)
    # With label smoothing, Trainer computes the loss itself, and shifts the labels only for the classes named here.
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[model.config_class.model_type] = model.__name__


def register_family(name: str) -> Callable[[Model], Model]:
    def add(family: Model) -> Model:
        register_auto_classes(family)
        FAMILIES[name] = family
        return family

    return add


def not_offered(argument: str) -> Exception:
    """The error for an argument that only another kind of model takes, or none."""
    if argument in (*STEERING, "return_attributes", "return_keywords"):
        needed = "an attribute-driven model that predicts attributes"
        return SettingError(f"`{argument}` needs {needed}, and this model isn't one.")
    return TypeError(f"The model got an unexpected argument {argument!r}.")
