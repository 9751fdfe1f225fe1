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
from ..run_folder import check_output_dir, find_earlier_run
from .arguments import OPERATIONAL, CaptionTrainingArguments
from .recipes import Stage, read_recipe, split_settings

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


def make_plan(given: Any, args: CaptionTrainingArguments, stage: Stage | None = None) -> Plan:
    """`given` is the trainer's model. A command has none, and gives the `stage` that `args` are from.

    A resumed run inherits what its first sitting worked out and, in a command, all that no flag says.
    """
    checkpoint, stored = find_earlier_run(args)
    inherited = {name for name in _WORKED_OUT if getattr(args, name) is None}
    changes = split_settings(stage.flags)[0] if stage else {}
    if stage:
        if (objective := stored.get("objective")) and stage.settings.get("objective", objective) != objective:
            raise SettingError(f"The run to resume has the objective {objective}, and the recipe another. {START_ANEW}")
        inherited |= stored.keys() - _ANEW - stage.flags.keys()
    args = replace(args, **{name: stored[name] for name in inherited & stored.keys()})
    for name, value in args.to_dict().items():
        if name not in OPERATIONAL and stored.get(name, value) != value:
            raise SettingError(f"The run began with {name}={stored[name]!r}, and not with {value!r}. {START_ANEW}")
    clears_folder = check_output_dir(args, checkpoint)
    if checkpoint is not None:
        return Plan(args, load_single_model(checkpoint, changes, False), checkpoint, clears_folder)
    if stage and args.model_name_or_path:  # a built-in recipe describes a new model, and a saved one keeps its settings
        adjustable = {name for family in FAMILIES.values() for name in family.config_class.adjustable}
        own = read_recipe(stage.recipe, built_in=False)
        changes = {name: value for name, value in own.items() if name in adjustable} | changes
    elif stage:
        given = stage.config()
    return Plan(args, starting_point(given, args, changes), None, clears_folder)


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
