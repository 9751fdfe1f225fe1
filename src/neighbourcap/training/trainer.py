"""From data and settings to a trained model in a folder."""

import logging
import math
import time
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState
from datasets import Dataset

from ..data.collator import Collator
from ..data.extraction import CachedSplit, cache_features
from ..data.neighbours import remember
from ..data.processes import Processes
from ..errors import DataError, SettingError, TrainingError
from ..inference.evaluation import collators_for, predict, score_predictions
from ..memory.memory import NeighbourMemory
from ..models.configuration_base import MEMORY_FOLDER, CaptionConfig
from ..models.modeling_base import CaptionModel
from ..storage import digest_json, write_json, write_text
from . import model_setup, run_folder
from .arguments import CaptionTrainingArguments
from .budget import steps_within_budget
from .card import DataFacts, model_card
from .checkpoints import ARGUMENTS_FILE, STATE_FILE, TrainerState, read_state
from .hub import HubPublisher
from .loop import TrainingLoop
from .objectives import CrossEntropy, RewardFunction, SelfCritical, import_reward
from .reporting import check_trackers, plot_curves
from .schedule import steps_for_epochs
from .stepper import Stepper

logger = logging.getLogger(__name__)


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
        start = self._starting_point(checkpoint)
        publisher = HubPublisher(args) if args.push_to_hub and is_main else None
        with run_folder.sole_writer(folder) if is_main else nullcontext():
            split, validation = self._cache_splits(start)
            self._prepare_model(start, split, resumed=checkpoint is not None)
            self._processes.wait()
            if is_main and must_clear:
                run_folder.clear_run(folder)
            self._write_arguments()
            self._prepare_memory(split, resumed=checkpoint is not None)
            validation_collators = [] if validation is None else [Collator(self.model, validation)]
            self._fit(
                split, validation_collators, checkpoint, publisher, starts_trained=isinstance(start, CaptionModel)
            )
            return self._finish(split, validation_collators, publisher)

    def evaluate(self, eval_dataset: Dataset | None = None) -> dict[str, Any]:
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        model = self._starting_point(None) if self.model is None else self.model
        if dataset is None or not isinstance(model, CaptionModel):
            raise SettingError("evaluate needs a trained model and a data set.")
        self.model = model.to(self._processes.device)
        collators = collators_for(model, dataset, self.args.cache_dir, self._processes, self.args.strict)
        return self._scores(collators, self.args.metrics)

    def _starting_point(self, checkpoint: Path | None) -> CaptionModel | CaptionConfig:
        args, start = self.args, self.model
        if isinstance(start, CaptionModel) and start.tokenizer is None:
            start = start.config  # its sizes don't fit any data yet
        if checkpoint is not None:
            return model_setup.load_single_model(checkpoint)
        if isinstance(start, CaptionModel):
            return start
        if args.model_name_or_path:
            return model_setup.load_single_model(args.model_name_or_path, token=args.hub_token)
        if args.objective == "scst":
            raise SettingError("SCST improves a trained model. Name one with --model_name_or_path, or use --then scst.")
        if not isinstance(start, CaptionConfig):
            raise SettingError("Give the trainer a config, a single trained model, or args.model_name_or_path.")
        model_setup.check_buildable(start)
        return start

    def _cache_splits(self, start: CaptionModel | CaptionConfig) -> tuple[CachedSplit, CachedSplit | None]:
        train, validation = (_captioned(dataset) for dataset in (self.train_dataset, self.eval_dataset))
        if train is None:
            raise DataError("The training split has no captioned image.")
        self._extractor = (
            start.extractor if isinstance(start, CaptionModel) else model_setup.new_extractor(start, train)
        )
        options = (self._extractor, self.args.cache_dir, self._processes, self.args.strict)
        split, held_out = cache_features(train, *options), validation and cache_features(validation, *options)
        self._extractor.unload()
        if len(split) < self._processes.count:
            raise DataError(
                f"Only {len(split)} training images could be read: too few for {self._processes.count} process(es)."
            )
        if not held_out:
            logger.warning("There is no validation split, so the last model is kept and there are no scores.")
        return split, held_out or None

    def _prepare_model(self, start: CaptionModel | CaptionConfig, split: CachedSplit, resumed: bool) -> None:
        torch.manual_seed(self.args.seed)
        if isinstance(start, CaptionConfig):
            self.model = model_setup.new_model(start, self._extractor, split)
        else:
            learns_words = self.args.objective == "xe" and not resumed
            self.model = model_setup.with_new_words(start, split) if learns_words else start
        self.model.generation_config.num_beams = self.args.generation_num_beams
        self.model.to(self._processes.device)
        data = digest_json([split.digests, [digest_json(captions) for captions in split.table["captions"]]])
        if resumed and data != self.state.data_fingerprint:
            raise TrainingError(
                "The training data isn't what the run began with. Use --model_name_or_path for a new run."
            )
        if resumed and self.state.num_processes != self._processes.count:
            logger.warning(
                "The run had %d process(es). Its batches stay, but dropout will differ.", self.state.num_processes
            )
        self.state.data_fingerprint, self.state.num_processes = data, self._processes.count

    def _prepare_memory(self, split: CachedSplit, resumed: bool) -> None:
        """Only the training split enters it. The main process writes it, and all read it."""
        model, config, folder = self.model, self.model.config, Path(self.args.output_dir, MEMORY_FOLDER)
        if not config.num_neighbours:
            return
        memory = model.memory
        if resumed and memory.fingerprint != self.state.memory_fingerprint:
            raise TrainingError(
                "The memory has been changed since this checkpoint. Use --model_name_or_path for a new run."
            )
        if self._processes.is_main:
            if memory is None or (self.args.replace_memory and not resumed):
                memory = NeighbourMemory(model.extractor, config.retrieval_metric, config.regions_per_neighbour)
            (memory if resumed else remember(memory, split, folder)).save(folder)
        self._processes.wait()
        model.memory = NeighbourMemory.load(folder)
        self.state.memory_fingerprint = model.memory.fingerprint

    def _fit(
        self,
        split: CachedSplit,
        validation: list[Collator],
        checkpoint: Path | None,
        publisher: HubPublisher | None,
        starts_trained: bool,
    ) -> None:
        args, processes = self.args, self._processes
        collator = Collator(self.model, split, args.spare_neighbours, args.neighbour_dropout)
        objective = (
            CrossEntropy(collator, args) if args.objective == "xe" else SelfCritical(collator, args, self._reward)
        )
        accelerator = _accelerator(args, processes)
        stepper = Stepper(accelerator, processes, objective, args)

        wanted = (
            args.global_batch_size
            or args.per_device_train_batch_size * args.gradient_accumulation_steps * processes.count
        )
        args.global_batch_size = min(wanted, len(split))
        if args.global_batch_size < processes.count:
            raise SettingError(
                f"A global batch of {args.global_batch_size} can't be shared among {processes.count} processes."
            )
        if args.max_steps is None:
            args.max_steps, began = steps_for_epochs(args, len(split)), time.perf_counter()
            if args.max_train_minutes is not None:
                images = len(validation[0].split) if validation else 0
                args.max_steps = steps_within_budget(stepper, lambda limit: self._predict(validation, limit), images)
            self.state.train_seconds = time.perf_counter() - began
        args.eval_steps = args.eval_steps or math.ceil(args.max_steps / args.num_evaluations)
        self._write_arguments()
        logger.info(
            "Training %.1f million parameters on %d images: %d steps of %d, %.1f epochs.",
            *(self.model.num_parameters() / 1e6, len(split), args.max_steps, args.global_batch_size),
            args.max_steps * args.global_batch_size / len(split),
        )

        loop = TrainingLoop(
            stepper, self.state, (lambda: self._scores(validation, ["cider"])) if validation else None, publisher
        )
        try:
            if checkpoint is not None:
                loop.restore(checkpoint)
            loop.run(starts_trained and checkpoint is None)
        except (KeyboardInterrupt, TrainingError):
            if publisher is not None:
                publisher.wait()
            raise
        finally:
            accelerator.unwrap_model(self.model, keep_fp32_wrapper=False).eval().zero_grad()

    def _predict(self, collators: list[Collator], limit: int | None = None) -> Any:
        return predict(self.model, collators, self._processes, self.args.per_device_eval_batch_size, limit)

    def _scores(self, collators: list[Collator], metrics: list[str]) -> dict[str, Any]:
        predictions = self._predict(collators)
        scores = score_predictions(self.model, predictions, metrics=metrics) if self._processes.is_main else None
        return self._processes.gather(scores)[0]

    def _write_arguments(self) -> None:
        if self._processes.is_main:
            write_json(Path(self.args.output_dir, ARGUMENTS_FILE), self.args.to_dict())

    def _finish(self, split: CachedSplit, validation: list[Collator], publisher: HubPublisher | None) -> dict[str, Any]:
        scores = self._scores(validation, self.args.metrics) if validation else {}
        scores |= {"steps": self.state.global_step, "train_minutes": self.state.train_seconds / 60}
        if self._processes.is_main:
            folder = Path(self.args.output_dir)
            data = DataFacts(self._dataset_name, len(split), sum(map(len, split.table["captions"])))
            card = model_card(self.model, self.args, self.state, data, scores, publisher and publisher.repo_id)
            write_text(folder / run_folder.CARD_FILE, card)
            write_json(folder / STATE_FILE, asdict(self.state))
            plot_curves(self.state.log_history, folder / run_folder.CURVES_FILE)
            write_json(folder / run_folder.SCORES_FILE, scores)
            if publisher is not None:
                publisher.push_model(run_folder.PUBLISHED)
        self._processes.wait()
        return scores


def _captioned(dataset: Dataset | None) -> Dataset | None:
    """The rows that have a caption, or None."""
    if dataset is None:
        return None
    rows = [row for row, captions in enumerate(dataset.with_format(None)["captions"]) if any(captions or ())]
    if len(rows) < len(dataset):
        logger.warning("%d images have no caption and are left out.", len(dataset) - len(rows))
        dataset = dataset.select(rows)
    return dataset if rows else None


def _accelerator(args: CaptionTrainingArguments, processes: Processes) -> Accelerator:
    precision, device = args.mixed_precision, processes.device.type
    if precision == "auto":  # on most CPUs, half precision is far slower
        precision = "bf16" if device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False) else "no"
    if precision == "fp16" and device == "cpu":
        raise SettingError("mixed_precision fp16 needs a GPU.")
    # Accelerate keeps one precision per process; an earlier run here may have had another.
    AcceleratorState._reset_state()
    return Accelerator(
        cpu=device == "cpu",
        mixed_precision=precision,
        gradient_accumulation_steps=1,  # `Stepper` weighs the batches itself
        log_with=args.report_to or None,
        project_dir=Path(args.output_dir, run_folder.LOGS_FOLDER),
        # Which weights a step uses depends on the neighbours that it found.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)],
    )
