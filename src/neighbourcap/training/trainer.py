"""From data and settings to a trained model in a folder."""

from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from datasets import Dataset

from ..data.collator import Collator
from ..data.extraction import CachedSplit
from ..data.processes import Processes
from ..errors import DataError, SettingError, TrainingError
from ..inference.evaluation import collators_for, predict, score_predictions
from ..models.captioner import PLAIN_SEARCH
from ..models.configuration_base import CaptionConfig
from ..models.modeling_base import CaptionModel
from ..models.stored_files import CARD_FILE, CURVES_FILE
from ..storage import write_json, write_text
from . import run_folder
from .accelerator import build_accelerator
from .arguments import CaptionTrainingArguments
from .card import DataFacts, model_card
from .checkpoints import ARGUMENTS_FILE, STATE_FILE, TrainerState, read_state
from .hub import HubPublisher
from .loop import TrainingLoop
from .objectives import CrossEntropy, RewardFunction, SelfCritical, import_reward
from .planning import plan_run
from .preparation import Preparation, starting_point
from .reporting import check_trackers, plot_curves, scoring_warnings_once
from .stepper import Stepper


class CaptionTrainer:
    """Trains with cross-entropy or SCST, alone or under `accelerate launch`.

    `model` is a config for a new model, a trained model, or None for `args.model_name_or_path`. The data sets are
    splits of `load_captions`. After `train`, `trainer.model` is the best model; a larger vocabulary makes it a new
    object. `reward_function(captions, references)` gives one number per caption.
    """

    def __init__(
        self,
        model: CaptionModel | CaptionConfig | None,
        args: CaptionTrainingArguments,
        train_dataset: Dataset,
        eval_dataset: Dataset | None = None,
        *,
        reward_function: RewardFunction | None = None,
        dataset_name: str | None = None,
    ) -> None:
        for dataset in (train_dataset, eval_dataset):
            if dataset is not None and not (isinstance(dataset, Dataset) and "captions" in dataset.column_names):
                raise DataError("The trainer takes single splits of what neighbourcap.load_captions returns.")
        self.model: Any = model
        self.args, self.train_dataset, self.eval_dataset = args, train_dataset, eval_dataset
        self.state = TrainerState()
        self._reward = reward_function or (import_reward(args.reward_function) if args.reward_function else None)
        self._dataset_name = dataset_name or "custom"
        self._processes = Processes.launched()
        check_trackers(args.report_to)

    def train(self, resume_from_checkpoint: str | Path | bool | None = None) -> dict[str, Any]:
        """Returns the best model's scores on `eval_dataset`."""
        args = replace(self.args, resume_from_checkpoint=resume_from_checkpoint or self.args.resume_from_checkpoint)  # type: ignore[arg-type]
        folder, is_main = Path(args.output_dir), self._processes.is_main
        checkpoint = run_folder.find_checkpoint(args.resume_from_checkpoint, args.output_dir, args.hub_token)
        if stored := run_folder.stored_arguments(args.resume_from_checkpoint, args.output_dir, checkpoint):
            args = run_folder.resumed_arguments(args, stored)
        must_clear = run_folder.check_output_dir(args, checkpoint)
        self.args, self.state = args, read_state(checkpoint) if checkpoint else TrainerState()
        start = starting_point(self.model, args, checkpoint)
        publisher = HubPublisher(args) if args.push_to_hub and is_main else None
        with run_folder.sole_writer(folder) if is_main else nullcontext(), scoring_warnings_once():
            preparation = Preparation(args, self._processes, self.state, resumed=checkpoint is not None)
            self.model, split, held_out = preparation.model_and_splits(start, self.train_dataset, self.eval_dataset)
            self._processes.wait()
            if is_main and must_clear:
                run_folder.clear_run(folder)
            self._write_arguments()
            preparation.write_shared_parts(self.model, split)
            validation = [] if held_out is None else [Collator(self.model, held_out)]
            self._fit(split, validation, checkpoint, publisher, starts_trained=isinstance(start, CaptionModel))
            return self._finish(split, validation, publisher)

    def evaluate(self, eval_dataset: Dataset | None = None) -> dict[str, Any]:
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        model = starting_point(self.model, self.args, None)
        if dataset is None or not isinstance(model, CaptionModel):
            raise SettingError("evaluate needs a trained model and a data set.")
        self.model = model.to(self._processes.device)
        collators = collators_for(model, dataset, self.args.cache_dir, self._processes, self.args.strict)
        return self._scores(collators, self.args.metrics)

    def _fit(
        self,
        split: CachedSplit,
        validation: list[Collator],
        checkpoint: Path | None,
        publisher: HubPublisher | None,
        starts_trained: bool,
    ) -> None:
        args, processes = self.args, self._processes
        searches = self.model.config.reads_neighbours  # only a refiner is trained on them
        collator = Collator(self.model, split, args.spare_neighbours, args.neighbour_dropout, searches)
        objective = (
            CrossEntropy(collator, args) if args.objective == "xe" else SelfCritical(collator, args, self._reward)
        )
        accelerator = build_accelerator(args, processes)
        stepper = Stepper(accelerator, processes, objective, args)
        held_out = len(validation[0].split) if validation else 0
        self.state.train_seconds += plan_run(
            stepper, lambda limit: self._predict(validation, limit, **PLAIN_SEARCH), held_out
        )
        self._write_arguments()

        validate = partial(self._scores, validation, ["cider"], **PLAIN_SEARCH) if validation else None
        loop = TrainingLoop(stepper, self.state, validate, publisher)
        try:
            if checkpoint is not None:
                loop.restore(checkpoint)
            loop.run(starts_trained and checkpoint is None)
        except (KeyboardInterrupt, TrainingError):
            if publisher is not None:
                publisher.wait()
            raise
        finally:
            self.model.eval().zero_grad()
            vars(self.model).pop("_is_accelerate_prepared", None)  # or a second run would skip preparing it

    def _predict(
        self, collators: list[Collator], limit: int | None = None, stop: Event | None = None, **options: Any
    ) -> Any:
        size = self.args.per_device_eval_batch_size
        return predict(self.model, collators, self._processes, size, limit, stop, **options)

    def _scores(self, collators: list[Collator], metrics: list[str], stop: Event | None = None, **options: Any) -> Any:
        """None if `stop` was set meanwhile."""
        predictions = self._predict(collators, stop=stop, **options)
        if stop is not None and any(self._processes.gather(stop.is_set())):
            return None
        scores = score_predictions(self.model, predictions, metrics=metrics) if self._processes.is_main else None
        return self._processes.gather(scores)[0]

    def _write_arguments(self) -> None:
        if self._processes.is_main:
            write_json(Path(self.args.output_dir, ARGUMENTS_FILE), self.args.to_dict())

    def _finish(self, split: CachedSplit, validation: list[Collator], publisher: HubPublisher | None) -> dict[str, Any]:
        scores = self._scores(validation, self.args.metrics) if validation else {}
        if validation and self.state.best_cider is not None:
            scores["cider_plain_search"] = self.state.best_cider
        scores |= {"steps": self.state.global_step, "train_minutes": self.state.train_seconds / 60}
        if self._processes.is_main:
            folder = Path(self.args.output_dir)
            data = DataFacts(self._dataset_name, len(split), sum(map(len, split.table["captions"])))
            card = model_card(self.model, self.args, self.state, data, scores, publisher.repo_id if publisher else None)
            write_text(folder / CARD_FILE, card)
            write_json(folder / STATE_FILE, asdict(self.state))
            plot_curves(self.state.log_history, folder / CURVES_FILE)
            write_json(folder / run_folder.SCORES_FILE, scores)
            if publisher is not None:
                publisher.push_model(run_folder.PUBLISHED)
        self._processes.wait()
        return scores
