"""What a run needs before its first step: cached features, a model that fits the data, and its memory."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset

from ..data.extraction import CachedSplit, cache_features
from ..data.neighbours import remember
from ..data.processes import Processes
from ..errors import DataError, SettingError, TrainingError
from ..memory.memory import NeighbourMemory
from ..models.configuration_base import BACKBONE_FOLDER, MEMORY_FOLDER, CaptionConfig
from ..models.modeling_base import CaptionModel
from ..storage import digest_json
from . import model_setup
from .arguments import CaptionTrainingArguments
from .checkpoints import TrainerState

logger = logging.getLogger(__name__)
_START_ANEW = "To go on with it, start a new run with --model_name_or_path."


def starting_point(given: Any, args: CaptionTrainingArguments, checkpoint: Path | None) -> CaptionModel | CaptionConfig:
    """A trained model, or the config of a new one."""
    if checkpoint is not None:
        return model_setup.load_single_model(checkpoint)
    if isinstance(given, CaptionModel) and given.tokenizer is not None:
        return given
    if args.model_name_or_path:
        return model_setup.load_single_model(args.model_name_or_path, token=args.hub_token)
    if args.objective == "scst":
        raise SettingError("SCST improves a trained model. Name one with --model_name_or_path, or use --then scst.")
    config = given.config if isinstance(given, CaptionModel) else given  # an untrained model fits no data yet
    if not isinstance(config, CaptionConfig):
        raise SettingError("Give the trainer a config, a single trained model, or args.model_name_or_path.")
    model_setup.check_buildable(config)
    return config


@dataclass
class Preparation:
    args: CaptionTrainingArguments
    processes: Processes
    state: TrainerState
    resumed: bool

    def model_and_splits(
        self, start: CaptionModel | CaptionConfig, train_dataset: Dataset, eval_dataset: Dataset | None
    ) -> tuple[CaptionModel, CachedSplit, CachedSplit | None]:
        """Writes nothing to the output folder."""
        train, validation = _captioned(train_dataset), _captioned(eval_dataset)
        if train is None:
            raise DataError("The training split has no captioned image.")
        extractor = start.extractor if isinstance(start, CaptionModel) else model_setup.new_extractor(start, train)
        options = (extractor, self.args.cache_dir, self.processes, self.args.strict)
        split = cache_features(train, *options)
        held_out = None if validation is None else cache_features(validation, *options)
        if len(split) < self.processes.count:
            raise DataError(f"Only {len(split)} training images could be read, and each process needs one.")
        if not held_out:
            logger.warning("There is no validation split, so the last model is kept and there are no scores.")
        self._check_same_run([split, held_out] if held_out else [split])

        torch.manual_seed(self.args.seed)
        if isinstance(start, CaptionConfig):
            model = model_setup.new_model(start, extractor, split)
        else:
            learns_words = self.args.objective == "xe" and not self.resumed
            model = model_setup.with_new_words(start, split) if learns_words else start
        model.generation_config.num_beams = self.args.generation_num_beams
        return model.to(self.processes.device), split, held_out or None

    def _check_same_run(self, splits: list[CachedSplit]) -> None:
        state = self.state
        data = digest_json([[split.digests, list(map(digest_json, split.table["captions"]))] for split in splits])
        if self.resumed and data != state.data_fingerprint:
            raise TrainingError(f"The data isn't what the run began with. {_START_ANEW}")
        if self.resumed and state.num_processes != self.processes.count:
            logger.warning(
                "The run had %d process(es). Its batches stay, but dropout will differ.", state.num_processes
            )
        state.data_fingerprint, state.num_processes = data, self.processes.count

    def write_shared_parts(self, model: CaptionModel, split: CachedSplit) -> None:
        """The memory and an embedded backbone, which the run's checkpoints refer to. The main process writes them."""
        config, folder, memory = model.config, Path(self.args.output_dir), model.memory
        if self.processes.is_main and config.embed_backbone and model.extractor.spec.backbone:
            model.extractor.save_backbone(folder / BACKBONE_FOLDER)
        model.extractor.unload()
        if not config.num_neighbours:
            return
        if self.resumed and (memory is None or memory.fingerprint != self.state.memory_fingerprint):
            raise TrainingError(f"The memory has been changed since this checkpoint. {_START_ANEW}")
        if self.processes.is_main:
            if memory is None or (self.args.replace_memory and not self.resumed):
                memory = NeighbourMemory(
                    model.extractor, config.retrieval_metric, config.regions_per_neighbour, config.exact_search
                )
            (memory if self.resumed else remember(memory, split, folder / MEMORY_FOLDER)).save(folder / MEMORY_FOLDER)
        self.processes.wait()
        model.memory = memory = NeighbourMemory.load(folder / MEMORY_FOLDER)
        self.state.memory_fingerprint = memory.fingerprint
        if not self.resumed:
            model.neighbour_scale.fit(memory)


def _captioned(dataset: Dataset | None) -> Dataset | None:
    """The rows that have a caption, or None."""
    if dataset is None:
        return None
    rows = [row for row, captions in enumerate(dataset.with_format(None)["captions"]) if any(captions or ())]
    if len(rows) < len(dataset):
        logger.warning("%d images have no caption and are left out.", len(dataset) - len(rows))
        dataset = dataset.select(rows)
    return dataset if rows else None
