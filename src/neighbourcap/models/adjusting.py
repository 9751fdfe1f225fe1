"""A model of any family with other settings, or a larger vocabulary, and the same weights."""

import copy
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ..errors import SettingError
from .configuration_base import CaptionConfig
from .ensemble import load_captioner
from .families import FAMILIES
from .modeling_base import CaptionModel


def load_single_model(
    name: Any, settings: Mapping[str, Any] | None = None, may_adjust: bool = True, **options: Any
) -> CaptionModel:
    """A saved model to train further, with `settings` applied where they can be."""
    model = load_captioner(name, **options)
    if not isinstance(model, CaptionModel):
        raise SettingError(f"{name} is an ensemble. Train its members one by one.")
    family = next(key for key, kind in FAMILIES.items() if isinstance(model, kind))
    saved = model.config.to_dict() | {"family": family}
    changed = {key: value for key, value in (settings or {}).items() if saved.get(key) != value}
    if Path(str(changed.get("backbone"))).name == saved["backbone"]:  # an upload keeps only the end of a local path
        changed.pop("backbone", None)
    for key, value in changed.items():
        if not (may_adjust and key in model.config.adjustable):
            raise SettingError(f"{name} was trained with {key}={saved.get(key)!r}, which can't become {value!r}.")
    return rebuilt(model, model.tokenizer, **changed) if changed else model


def family_of(config: CaptionConfig) -> Any:
    return next(family for family in FAMILIES.values() if family.config_class.model_type == config.model_type)


def check_buildable(config: CaptionConfig) -> None:
    """Find a wrong name or size now, and not after an hour of extraction."""
    with torch.device("meta"), warnings.catch_warnings(action="ignore"):
        family_of(config)(copy.deepcopy(config))
    check_alive(config)


def check_alive(config: CaptionConfig, regions_per_photo: int | None = None) -> None:
    """Refuse settings with which a part could never learn. It is for new models, since stored ones must load."""
    for name in ("dropout", "region_dropout", "refiner_dropout"):
        if getattr(config, name) == 1:
            raise SettingError(f"{name}=1 drops everything, so the layers before it would never learn.")
    if config.refiner != "aia":
        return
    if not config.num_neighbours:
        raise SettingError("With num_neighbours=0 the refiner's outer attention never learns. Set refiner to none too.")
    if 1 in (config.regions_per_neighbour, regions_per_photo):
        cause = "regions_per_neighbour=1" if config.regions_per_neighbour == 1 else "one region for each photo"
        raise SettingError(
            f"With {cause}, the refiner's attention has nothing to choose from and never learns, and "
            "refiner_norm=instance erases the region. Use more regions, or set refiner to none."
        )
    if config.refiner_layers == 1 and config.captions_per_neighbour and not getattr(config, "neighbour_pointer", False):
        raise SettingError(
            "With refiner_layers=1 the neighbours' captions never reach the photo, so their encoder never learns. "
            "Use two layers, or captions_per_neighbour=0."
        )


def rebuilt(model: CaptionModel, tokenizer: Any, **changes: Any) -> CaptionModel:
    new = family_of(model.config)(type(model.config).from_dict(model.config.to_dict() | changes))
    trained = model.state_dict()
    for name, weight in new.state_dict().items():  # only the vocabulary's axis grows
        weight[tuple(map(slice, trained[name].shape))] = trained[name]
    new.tokenizer, new.extractor, new.memory = tokenizer, model.extractor, model.memory
    new.generation_config = copy.deepcopy(model.generation_config)
    return new
