"""What `neighbourcap train` does: settle the settings of each stage, then run one stage or two."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from datasets import DatasetDict

from ..errors import DataError, SettingError
from . import run_folder
from .checkpoints import ARGUMENTS_FILE
from .plan.recipes import Stage, next_recipe, split_settings
from .plan.run_plan import make_plan
from .publishing.hub import PushError
from .trainer import CaptionTrainer

logger = logging.getLogger(__name__)
FIRST_STAGE_FOLDER = "stage-1"
STYLE_PHOTOS = 200  # with more, the usual run has enough to learn from and to validate on
_HOW_TO_TRAIN = ("objective", "max_steps", "num_train_epochs", "max_train_minutes")
# Flags that would be wrong for another objective, or that the second stage settles itself.
_FIRST_STAGE_ONLY = (
    *("objective", "learning_rate", "lr_scheduler_type", "warmup_ratio", "warmup_steps", "weight_decay"),
    *("num_train_epochs", "model_name_or_path", "replace_memory"),
)


def may_teach_a_style(recipe: str | None, flags: Mapping[str, Any], then: str | None) -> bool:
    """Whether a saved model is tuned with no word on how. If the photos are few, the `style` recipe then suits."""
    return recipe is then is None and "model_name_or_path" in flags and flags.keys().isdisjoint(_HOW_TO_TRAIN)


def plan_stages(recipe: str, flags: Mapping[str, Any], then: str | None, then_flags: Mapping[str, Any]) -> list[Stage]:
    """With `then`, the first stage goes to a subfolder and the second, which starts from it, to `output_dir`."""
    first = Stage(recipe, flags)
    args = first.args
    folder, resume = Path(args.output_dir), args.resume_from_checkpoint
    has_last_stage = (folder / ARGUMENTS_FILE).exists()
    then = None if then == "none" else then or next_recipe(recipe)
    if then is None:
        if then_flags:
            raise SettingError(f"--then.{next(iter(then_flags))} needs a second stage, such as --then scst.")
        if resume is True and (folder / FIRST_STAGE_FOLDER).exists() and not has_last_stage:
            raise SettingError(f"{folder} holds the first of two stages. Resume it with the command that began it.")
        return [first]

    if resume not in (None, False, True):
        raise SettingError("A run of two stages is resumed with --resume_from_checkpoint true.")
    shared = {name: value for name, value in split_settings(first.flags)[1].items() if name not in _FIRST_STAGE_ONLY}
    between = folder / FIRST_STAGE_FOLDER
    goes_on = bool(resume and has_last_stage and (between / run_folder.SCORES_FILE).exists())
    start = {"output_dir": folder, "model_name_or_path": between}
    second = Stage(then, shared | start | dict(then_flags) | {"resume_from_checkpoint": goes_on})
    if goes_on:
        return [second]
    run_folder.check_output_dir(replace(second.args, model_name_or_path=args.model_name_or_path), None)
    places = {"output_dir": between, "hub_model_id": args.hub_model_id or folder.resolve().name}
    return [Stage(recipe, first.flags | places), second]


def run_stages(stages: list[Stage], data: DatasetDict, name: str, text: Any = None) -> dict[str, Any]:
    if "train" not in data:
        raise DataError(f"The data has no training split, only {', '.join(map(str, data))}. --resplit makes one.")
    for stage in stages:
        plan = make_plan(None, stage.args, stage)
        trainer = CaptionTrainer(None, plan.args, data["train"], data.get("validation"), text=text, dataset_name=name)
        try:
            scores = trainer.run(plan)
        except PushError as error:
            if stage is stages[-1]:
                raise
            logger.warning("%s", error)  # the last stage's model takes its place on the Hub anyway
    return scores
