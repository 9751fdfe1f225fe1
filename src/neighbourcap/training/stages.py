"""What `neighbourcap train` does: settle the settings of each stage, then run one stage or two."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from datasets import DatasetDict

from ..errors import DataError, SettingError
from . import run_folder
from .arguments import CaptionTrainingArguments
from .checkpoints import ARGUMENTS_FILE
from .model_setup import ADJUSTABLE, load_single_model
from .recipes import build_config, overridden, read_recipe, split_settings, typed_settings
from .trainer import CaptionTrainer

FIRST_STAGE_FOLDER = "stage-1"
# A resumed run does these only if it is asked again.
_NOT_INHERITED = ("overwrite_output_dir", "push_to_hub", "reward_function", "cache_dir")
# Flags that would be wrong for another objective, or that the second stage settles itself.
_FIRST_STAGE_ONLY = (
    *("objective", "learning_rate", "lr_scheduler_type", "warmup_ratio", "warmup_steps", "weight_decay"),
    *("num_train_epochs", "model_name_or_path", "replace_memory"),
)


@dataclass
class Stage:
    recipe: dict[str, Any]
    flags: dict[str, Any]

    def run(self, data: DatasetDict, dataset_name: str) -> dict[str, Any]:
        model_settings, training = split_settings(self.recipe)
        model_flags, training_flags = split_settings(self.flags)
        training |= training_flags
        resume, output_dir = training.get("resume_from_checkpoint"), training["output_dir"]
        checkpoint = run_folder.find_checkpoint(resume, output_dir, training.get("hub_token"))
        if stored := run_folder.stored_arguments(resume, output_dir, checkpoint):
            if self.recipe.get("objective", stored.get("objective")) != stored.get("objective"):
                raise SettingError(
                    f"The run to resume has the objective {stored.get('objective')}, and the recipe another. "
                    "To go on from its model, name that with --model_name_or_path."
                )
            inherited = {name: value for name, value in stored.items() if name not in _NOT_INHERITED}
            training |= inherited | {"output_dir": output_dir, "resume_from_checkpoint": resume} | training_flags
        args = CaptionTrainingArguments(**training)
        model: Any
        if checkpoint is not None:
            model = load_single_model(checkpoint, model_flags, may_adjust=False)
        elif args.model_name_or_path:  # it keeps its own sizes, whatever the recipe's are
            adjusted = {name: value for name, value in model_settings.items() if name in ADJUSTABLE}
            model = load_single_model(args.model_name_or_path, adjusted | model_flags, token=args.hub_token)
        else:
            model = build_config(overridden(model_settings, model_flags))
        return CaptionTrainer(model, args, data["train"], data.get("validation"), dataset_name=dataset_name).train()


def plan_stages(recipe: str, flags: Mapping[str, Any], then: str | None, then_flags: Mapping[str, Any]) -> list[Stage]:
    """With `then`, the first stage goes to a subfolder and the second, which starts from it, to `output_dir`."""
    first = Stage(typed_settings(read_recipe(recipe)), typed_settings(flags))
    settings = first.recipe | first.flags
    if "output_dir" not in settings:
        raise SettingError("Say where the model goes, with --output_dir.")
    args = CaptionTrainingArguments(**split_settings(settings)[1])
    folder, resume = Path(args.output_dir), args.resume_from_checkpoint
    has_last_stage = (folder / ARGUMENTS_FILE).exists()
    if then is None:
        if then_flags:
            raise SettingError(f"--then.{next(iter(then_flags))} needs a second stage, such as --then scst.")
        if resume is True and (folder / FIRST_STAGE_FOLDER).exists() and not has_last_stage:
            raise SettingError(f"{folder} holds the first of two stages. Resume it with the command that began it.")
        return [first]

    if resume not in (None, False, True):
        raise SettingError("A run of two stages is resumed with --resume_from_checkpoint true.")
    shared = {name: value for name, value in split_settings(first.flags)[1].items() if name not in _FIRST_STAGE_ONLY}
    start = {"output_dir": str(folder), "model_name_or_path": str(folder / FIRST_STAGE_FOLDER)}
    second = Stage(typed_settings(read_recipe(then)), shared | start | typed_settings(then_flags))
    if resume and has_last_stage and (folder / FIRST_STAGE_FOLDER / run_folder.SCORES_FILE).exists():
        return [second]
    second.flags["resume_from_checkpoint"] = False
    second_args = CaptionTrainingArguments(**split_settings(second.recipe | second.flags)[1])
    run_folder.check_output_dir(replace(second_args, model_name_or_path=args.model_name_or_path), None)
    first.flags["output_dir"] = start["model_name_or_path"]
    first.flags["hub_model_id"] = args.hub_model_id or folder.resolve().name
    return [first, second]


def run_stages(stages: list[Stage], data: DatasetDict, dataset_name: str) -> dict[str, Any]:
    if "train" not in data:
        raise DataError(
            f"The data has no training split, only: {', '.join(map(str, data))}. --resplit makes new splits."
        )
    return [stage.run(data, dataset_name) for stage in stages][-1]
