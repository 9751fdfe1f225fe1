"""What a run will do. It is settled once, before anything is extracted or written."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...errors import SettingError
from ...models.adjusting import check_buildable, load_single_model
from ...models.configuration_base import CaptionConfig
from ...models.families import FAMILIES
from ...models.modeling_base import CaptionModel
from ..run_folder import EarlierRun, check_output_dir, find_earlier_run
from .arguments import OPERATIONAL, CaptionTrainingArguments
from .recipes import build_config, overridden, read_recipe, split_settings

START_ANEW = "To go on from its model all the same, start a new run with --model_name_or_path."
_WORKED_OUT = ("max_steps", "eval_steps", "global_batch_size", "generation_num_beams")
# A resumed command doesn't take these from its run.
_ANEW = {"output_dir", "resume_from_checkpoint", "overwrite_output_dir", "push_to_hub", "reward_function", "cache_dir"}


@dataclass(frozen=True)
class Plan:
    args: CaptionTrainingArguments  # the run's own copy
    start: CaptionModel | CaptionConfig  # a trained model, or the config of a new one
    checkpoint: Path | None  # where a resumed run goes on
    clears_folder: bool  # whether an earlier run has to go first

    @property
    def fine_tunes(self) -> bool:
        return isinstance(self.start, CaptionModel) and self.checkpoint is None


def make_plan(
    given: Any, args: CaptionTrainingArguments, earlier: EarlierRun, changes: Mapping[str, Any] | None = None
) -> Plan:
    """`given` is the trainer's model. `changes` are settings for a model that is loaded."""
    stored: Any = earlier.arguments
    args = replace(args, **{name: stored.get(name) for name in _WORKED_OUT if getattr(args, name) is None})
    for name, value in args.to_dict().items():
        if name not in OPERATIONAL and stored.get(name, value) != value:
            raise SettingError(f"The run began with {name}={stored[name]!r}, and not with {value!r}. {START_ANEW}")
    clears_folder = check_output_dir(args, earlier.checkpoint)
    if earlier.checkpoint is not None:
        return Plan(args, load_single_model(earlier.checkpoint, changes, False), earlier.checkpoint, clears_folder)
    return Plan(args, starting_point(given, args, changes), None, clears_folder)


def plan_command(recipe: str, flags: Mapping[str, Any]) -> Plan:
    """A command takes the recipe's settings, then those of the run that it resumes, then its flags."""
    (model_settings, training), (model_flags, training_flags) = map(split_settings, (read_recipe(recipe), flags))
    asked = CaptionTrainingArguments(**training | training_flags)
    earlier = find_earlier_run(asked)
    if (objective := earlier.arguments.get("objective")) and training.get("objective", objective) != objective:
        raise SettingError(f"The run to resume has the objective {objective}, and the recipe another. {START_ANEW}")
    inherited = {name: value for name, value in earlier.arguments.items() if name not in _ANEW}
    args = replace(asked, **inherited | training_flags)
    if earlier.checkpoint is not None:
        return make_plan(None, args, earlier, model_flags)
    if args.model_name_or_path:  # a built-in recipe describes a new model, and a saved one keeps its own settings
        adjustable = {name for family in FAMILIES.values() for name in family.config_class.adjustable}
        own = {name: value for name, value in read_recipe(recipe, built_in=False).items() if name in adjustable}
        return make_plan(None, args, earlier, own | model_flags)
    return make_plan(build_config(overridden(model_settings, model_flags)), args, earlier)


def starting_point(
    given: Any, args: CaptionTrainingArguments, changes: Mapping[str, Any] | None = None
) -> CaptionModel | CaptionConfig:
    if isinstance(given, CaptionModel) and given.tokenizer is not None:
        return given
    if args.model_name_or_path:
        return load_single_model(args.model_name_or_path, changes, token=args.hub_token)
    if args.objective == "scst":
        raise SettingError("SCST improves a trained model. Name one with --model_name_or_path, or use --then scst.")
    config = given.config if isinstance(given, CaptionModel) else given  # an untrained model fits no data yet
    if not isinstance(config, CaptionConfig):
        raise SettingError("Give the trainer a config, a single trained model, or args.model_name_or_path.")
    check_buildable(config)
    return config
