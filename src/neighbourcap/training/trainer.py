"""From data and settings to a trained model in a folder."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from datasets import Dataset

from ..data.extraction import cache_features
from ..data.processes import Processes
from ..data.text.reading import read_text
from ..errors import DataError, SettingError
from ..models.configuration_base import CaptionConfig
from ..models.modeling_base import CaptionModel
from ..storage import write_json
from . import run_folder
from .checkpoints import ARGUMENTS_FILE, STATE_FILE, TrainerState, read_state
from .loop.optimiser import OptimiserChoice
from .loop.reporting import check_trackers, warn_once
from .loop.stepper import Stepper
from .loop.training_loop import TrainingLoop
from .objectives import CrossEntropy, RewardFunction, SelfCritical, import_reward
from .plan.arguments import CaptionTrainingArguments
from .plan.run_plan import Plan, make_plan, starting_point
from .plan.schedule import steps_within_budget, with_length
from .preparation import Preparation
from .publishing.card import write_run_card
from .publishing.hub import HubPublisher, PushError
from .validation import Validation, before_and_after, gain_over_start, sample_captions

logger = logging.getLogger(__name__)


class CaptionTrainer:
    """Trains with cross-entropy or SCST, alone or under `accelerate launch`.

    `model` is a config for a new model, a trained model, or None for `args.model_name_or_path`. The data sets are
    splits of `load_captions`. After `train`, `trainer.model` is the best model; a checkpoint or a larger vocabulary
    makes it a new object. `reward_function(captions, references)` gives one number per caption. `callbacks`,
    `optimizers` and `optimizer_cls_and_kwargs` are as in transformers' `Trainer`. `text` is a file or a list of
    captions without photos.
    """

    def __init__(
        self,
        model: CaptionModel | CaptionConfig | None,
        args: CaptionTrainingArguments,
        train_dataset: Dataset,
        eval_dataset: Dataset | None = None,
        *,
        text: Any = None,
        reward_function: RewardFunction | None = None,
        dataset_name: str | None = None,
        callbacks: Sequence[Any] | None = None,
        optimizers: tuple[Any, Any] = (None, None),
        optimizer_cls_and_kwargs: tuple[Any, dict[str, Any]] | None = None,
    ) -> None:
        for dataset in (train_dataset, eval_dataset):
            if dataset is not None and not (isinstance(dataset, Dataset) and "captions" in dataset.column_names):
                raise DataError("The trainer takes single splits of what neighbourcap.load_captions returns.")
        self.model: Any = model
        self.args, self.train_dataset, self.eval_dataset, self.state = args, train_dataset, eval_dataset, TrainerState()
        self._reward = reward_function or (import_reward(args.reward_function) if args.reward_function else None)
        self._text = {} if text is None else read_text(text, args.strict)
        self._dataset_name = dataset_name or "custom"
        self._callbacks = [each() if isinstance(each, type) else each for each in callbacks or ()]
        self._optimiser = OptimiserChoice(*optimizers, optimizer_cls_and_kwargs)
        check_trackers(args.report_to)

    def train(self, resume_from_checkpoint: Any = None) -> dict[str, Any]:
        """Returns the best model's scores on `eval_dataset`."""
        args = replace(self.args, resume_from_checkpoint=resume_from_checkpoint or self.args.resume_from_checkpoint)
        return self.run(make_plan(self.model, args))

    def evaluate(self, eval_dataset: Dataset | None = None) -> dict[str, Any]:
        args, dataset = self.args, self.eval_dataset if eval_dataset is None else eval_dataset
        model, processes = starting_point(self.model, args), Processes.launched(self.model)
        if dataset is None or not isinstance(model, CaptionModel):
            raise SettingError("evaluate needs a trained model and a data set.")
        self.model = model.to(processes.device)
        split = cache_features(dataset, model.extractor, args.cache_dir, processes, args.strict)
        return Validation(model, split, processes, args).scores(args.metrics)

    def run(self, plan: Plan) -> dict[str, Any]:
        args, folder, processes = plan.args, Path(plan.args.output_dir), Processes.launched(self.model)
        state = self.state = read_state(plan.checkpoint) if plan.checkpoint else TrainerState()
        optimiser = self._optimiser.check(self.model, state.global_step)
        with ExitStack() as stack:
            warn_once(until=stack)
            publisher = HubPublisher(args) if args.push_to_hub and processes.is_main else None
            if processes.is_main:
                stack.enter_context(run_folder.sole_writer(folder))
            callbacks = [stack.enter_context(closing(publisher)), *self._callbacks] if publisher else self._callbacks

            prepared = Preparation(plan, self.train_dataset, self.eval_dataset, self._text, processes)
            prepared.check_same_run(state, optimiser)
            split, held_out = prepared.split, prepared.held_out
            shown = (held_out or split, processes)
            before = sample_captions(plan.start.to(processes.device), *shown) if plan.fine_tunes else None
            model = prepared.fitted_model(state)
            if isinstance(self.model, CaptionModel):
                self._optimiser.follow(self.model, model)
            self.model = model
            stack.callback(lambda: model.eval().zero_grad())
            prepared.set_up_folder(state, model)

            validation = Validation(model, held_out, processes, args) if held_out else None
            stepper = self._stepper(prepared, validation)
            state.validation_due |= plan.fine_tunes and bool(validation)  # so that no result is worse than the start
            TrainingLoop(stepper, state, validation, callbacks).run(plan.checkpoint)

            scores = validation.scores(args.metrics) | {"cider_plain_search": state.best_cider} if validation else {}
            scores |= {"steps": state.global_step, "train_minutes": state.train_seconds / 60}
            scores |= gain_over_start(state)
            if before:
                logger.info(before_and_after(before, sample_captions(model, *shown)))
            if "verdict" in scores:
                logger.info(scores["verdict"])
            if processes.is_main:
                write_run_card(model, self.args, state, self._dataset_name, split, self._text, scores, publisher)
                write_json(folder / STATE_FILE, state.stored())
                write_json(folder / run_folder.SCORES_FILE, scores)
            if failure := processes.gather(publisher.push_model(run_folder.PUBLISHED) if publisher else None)[0]:
                raise PushError(failure, scores)
        return scores

    def _stepper(self, prepared: Preparation, validation: Validation | None) -> Stepper:
        """Works out what the plan left to the data and the machine, and stores that with the run."""
        args, split, text, processes = prepared.plan.args, prepared.split, prepared.text, prepared.processes
        given = (self.model, split, args)
        objective = CrossEntropy(*given, text) if args.objective == "xe" else SelfCritical(*given, self._reward, text)
        stepper = Stepper(objective, with_length(args, len(split), processes.count), processes)
        began, steps, batch = time.perf_counter(), stepper.args.max_steps, stepper.args.global_batch_size
        if args.max_steps is None and args.max_train_minutes is not None:
            steps = steps_within_budget(stepper, validation)
        self.state.train_seconds += time.perf_counter() - began
        eval_steps = args.eval_steps or math.ceil(steps / args.num_evaluations)
        beams = self.model.generation_config.num_beams
        self.args = replace(stepper.args, max_steps=steps, eval_steps=eval_steps, generation_num_beams=beams)
        stepper.begin(self.args, self._optimiser, self.state.global_step)
        if processes.is_main:
            write_json(Path(args.output_dir, ARGUMENTS_FILE), self.args.to_dict())
        logger.info(
            "Training %.1f million parameters on %d images: %d steps of %d, %.1f epochs.",
            *(self.model.num_parameters() / 1e6, len(split), steps, batch, steps * batch / len(split)),
        )
        return stepper
