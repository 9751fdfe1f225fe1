"""Recipes: YAML files of model settings and training arguments. Order: defaults, recipe, overrides."""

import logging
import os
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml

from ...errors import SettingError, unknown_choice
from ...models.configuration_base import CaptionConfig
from ...models.families import FAMILIES
from .arguments import CaptionTrainingArguments
from .catalogue import RECIPES_FOLDER, recipe_names

logger = logging.getLogger(__name__)
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def read_recipe(
    recipe: str | os.PathLike[str], built_in: bool = True, _children: tuple[str, ...] = ()
) -> dict[str, Any]:
    """A recipe's settings on top of those of its `base`. Without `built_in`, only those from the user's files."""
    name = os.fspath(recipe)
    if not built_in and name in recipe_names():
        return {}
    if name in _children:
        raise SettingError(f"The recipe {name} is its own base.")
    settings = _own_settings(name)
    settings.pop("then", None)
    if (base := settings.pop("base", None)) is None:
        return typed_settings(settings)
    return overridden(read_recipe(_beside(name, base), built_in, (*_children, name)), typed_settings(settings))


def next_recipe(name: str) -> str | None:
    """The recipe of the second stage, which this one or its base names under `then`."""
    settings = _own_settings(name)
    if "then" in settings:
        return settings["then"] and _beside(name, settings["then"])
    return next_recipe(_beside(name, settings["base"])) if settings.get("base") else None


def _beside(name: str, other: Any) -> str:
    return str(other) if other in recipe_names() else str(Path(name).parent.joinpath(str(other)).resolve())


def _own_settings(name: str) -> dict[str, Any]:
    file = RECIPES_FOLDER / f"{name}.yaml" if name in recipe_names() else Path(name)
    if not file.is_file():
        raise unknown_choice("recipe or file", name, recipe_names())
    try:
        settings = yaml.safe_load(file.read_bytes()) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise SettingError(f"The recipe {name} isn't valid YAML: {error}") from error
    if not isinstance(settings, dict):
        raise SettingError(f"The recipe {name} must hold lines of `setting: value`.")
    return {str(key).replace("-", "_"): value for key, value in settings.items()}


def overridden(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A change of family leaves behind the settings that only the earlier family has."""
    earlier, family = (FAMILIES.get(str(settings.get("family"))) for settings in (base, changes))
    left = set()
    if earlier is not None and family is not None:
        left = earlier.config_class.setting_types().keys() - family.config_class.setting_types().keys()
    return {name: value for name, value in base.items() if name not in left} | dict(changes)


def all_setting_types() -> dict[str, Any]:
    kinds: dict[str, Any] = {"family": str}
    for family in FAMILIES.values():
        kinds |= family.config_class.setting_types()
    return kinds | CaptionTrainingArguments.setting_types()


def typed_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings from flags or YAML, where `5e-4` is text, as the types that they are declared with."""
    kinds = all_setting_types()
    for name in settings:
        if name not in kinds:
            raise unknown_choice("setting", name, kinds)
    return {name: _typed(name, value, kinds[name]) for name, value in settings.items()}


def _typed(name: str, value: Any, kind: Any) -> Any:
    options = [get_origin(part) or part for part in (get_args(kind) if isinstance(kind, types.UnionType) else [kind])]
    word = str(value).lower()
    if types.NoneType in options and word in ("none", "null"):
        return None
    if bool in options and word in _TRUTH:
        return _TRUTH[word]
    try:
        if int in options or float in options:
            number = float(word)
            if float in options or number.is_integer():
                return number if float in options else int(word) if word.isdecimal() else int(number)
        elif dict in options:
            if isinstance(mapping := yaml.safe_load(value) if isinstance(value, str) else value, dict):
                return mapping
        elif list in options and isinstance(value, str | list):
            return [part.strip() for part in value.split(",")] if isinstance(value, str) else value
        elif str in options and not isinstance(value, dict | list | types.NoneType):
            return "no" if value is False else str(value)  # YAML reads `mixed_precision: no` as False
    except (ValueError, yaml.YAMLError):
        pass
    expected = {int: "a whole number", float: "a number", bool: "true or false", dict: "a mapping such as '{a: 1}'"}
    raise SettingError(f"{name} must be {expected.get(options[0], 'text')}, not {value!r}.")


def split_settings(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of the model, and those of training."""
    training = CaptionTrainingArguments.setting_types()
    model = {name: value for name, value in settings.items() if name not in training}
    return model, {name: value for name, value in settings.items() if name in training}


class Stage:
    """A recipe, and the flags that override it."""

    def __init__(self, recipe: str | os.PathLike[str], flags: Mapping[str, Any]) -> None:
        self.recipe, self.flags, self.settings = recipe, typed_settings(flags), read_recipe(recipe)
        self._model, training = split_settings(overridden(self.settings, self.flags))
        if "output_dir" not in training:
            raise SettingError("Say where the model goes, with --output_dir.")
        self.args = CaptionTrainingArguments(**training)

    def config(self) -> CaptionConfig:
        """That of a new model."""
        own = dict(self._model)
        if (family := own.pop("family", "aia")) not in FAMILIES:
            raise unknown_choice("family", family, FAMILIES)
        config_class = FAMILIES[family].config_class
        if foreign := own.keys() - config_class.setting_types():
            raise SettingError(f"{min(foreign)} isn't a setting of the {family!r} family. Change --recipe or --family.")
        config = config_class(**own)
        if config.refiner is None and (idle := [name for name in own if name.startswith("refiner_")]):
            logger.warning("%s has no effect without a refiner. Add --refiner aia.", idle[0])
        return config


def load_recipe(
    recipe: str | os.PathLike[str] = "default", **overrides: Any
) -> tuple[CaptionConfig, CaptionTrainingArguments]:
    """A new model's config and the training arguments, from a built-in recipe or a YAML file."""
    stage = Stage(recipe, overrides)
    return stage.config(), stage.args
