"""What a run needs before its first step: cached features, a model that fits the data, and its memory."""

import logging
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset

from ..data.extraction import cache_features
from ..data.neighbours import remember
from ..data.new_extractor import new_extractor
from ..data.processes import Processes
from ..data.tagged_people import without_names
from ..data.text.entries import text_tower_for, with_text
from ..data.text.reading import Groups
from ..errors import DataError, TrainingError
from ..memory.memory import NeighbourMemory
from ..models.configuration_base import BACKBONE_FOLDER, MEMORY_FOLDER
from ..models.modeling_base import CaptionModel
from ..photos.text_tower import TextTower
from ..storage import digest_json, write_json
from . import model_setup
from .caption_choice import as_sentence
from .check_fit import settle_check
from .checkpoints import ARGUMENTS_FILE, TrainerState
from .plan.run_plan import START_ANEW, Plan
from .run_folder import clear_run
from .text import RunText
from .validation import Validation

logger = logging.getLogger(__name__)


class Preparation:
    """Making one caches the features of both splits, and places the captions without photos."""

    def __init__(
        self, plan: Plan, train_dataset: Dataset, eval_dataset: Dataset | None, text: Groups, processes: Processes
    ) -> None:
        train, validation, start = _captioned(train_dataset), _captioned(eval_dataset), plan.start
        if not train:
            raise DataError("The training split has no captioned image.")
        train = without_names(train)
        extractor = start.extractor if isinstance(start, CaptionModel) else new_extractor(start, train)
        config = start.config if isinstance(start, CaptionModel) else start
        metric = getattr(getattr(start, "memory", None), "metric", config.retrieval_metric)
        tower = text_tower_for(extractor, metric) if text else None
        if config is start and config.needs_text_tower:
            TextTower(extractor)  # refuses a backbone without one now, and not after the extraction
        options = (extractor, plan.args.cache_dir, processes, plan.args.strict)
        split, held_out = cache_features(train, *options), cache_features(validation, *options) if validation else None
        if len(split) < processes.count:
            raise DataError(f"Only {len(split)} training images could be read, and each process needs one.")
        if not held_out:
            logger.warning("There is no validation split, so the last model is kept and no score says how good it is.")
        if plan.args.sentence_case:
            text = {name: list(map(as_sentence, captions)) for name, captions in text.items()}
            split.table = split.table.map(
                lambda own: {"captions": list(map(as_sentence, own))}, input_columns="captions"
            )
        self.plan, self.processes, self.extractor, self.split, self.held_out = (
            plan,
            processes,
            extractor,
            split,
            held_out,
        )
        self.text = RunText(text, tower, split, plan.args) if tower else None

    def check_same_run(self, state: TrainerState, optimiser: str | None) -> None:
        """Note in `state` what a resumed run must find again."""
        plan, processes, splits = self.plan, self.processes, (self.split, self.held_out)
        photos = [[split.digests, list(map(digest_json, split.table["captions"]))] for split in splits if split]
        data = digest_json([*photos, *(self.text.groups if self.text else ())])
        if plan.checkpoint is not None:
            if data != state.data_fingerprint:
                raise TrainingError(f"The data isn't what the run began with. {START_ANEW}")
            if state.memory_fingerprint not in (None, getattr(plan.start.memory, "fingerprint", None)):
                raise TrainingError(f"The memory has been changed since this checkpoint. {START_ANEW}")
            if optimiser != state.optimizer:
                began, now = (name or "the default" for name in (state.optimizer, optimiser))
                raise TrainingError(f"The run's optimiser is {began}, and can't become {now}. {START_ANEW}")
            if state.num_processes != processes.count:
                logger.warning(
                    "The run had %d process(es). Its batches stay, but dropout differs.", state.num_processes
                )
        state.data_fingerprint, state.num_processes, state.optimizer = data, processes.count, optimiser

    def fitted_model(self, state: TrainerState) -> CaptionModel:
        """A model that is fine-tuned is scored first, with the vocabulary and the memory that it came with."""
        plan, split, text, device = self.plan, self.split, self.text, self.processes.device
        args, model = plan.args, plan.start
        further = list(text.learned_captions()) if text and plan.checkpoint is None and args.objective == "xe" else []
        torch.manual_seed(args.seed)
        if not isinstance(model, CaptionModel):
            model = model_setup.new_model(model, self.extractor, split, further, args.cache_dir)
        model.generation_config.num_beams = args.generation_num_beams or model.generation_config.num_beams
        if plan.checkpoint is None:
            settle_check(model, split)
        if plan.fine_tunes and self.held_out:
            validation = Validation(model.to(device), self.held_out, self.processes, args)
            state.cider_at_start = validation.scores(["cider"], plain=True)["cider"]
        if plan.fine_tunes and args.objective == "xe":
            model = model_setup.with_new_words(model, split, further)
        return model.to(device)

    def set_up_folder(self, state: TrainerState, model: Any) -> None:
        """The run's first writes: its arguments, and the memory and embedded backbone that checkpoints refer to."""
        plan, text, processes = self.plan, self.text, self.processes
        config, folder, memory, is_new = model.config, Path(plan.args.output_dir), model.memory, plan.checkpoint is None
        processes.wait()
        if processes.is_main:
            if plan.clears_folder:
                clear_run(folder)
            write_json(folder / ARGUMENTS_FILE, plan.args.to_dict())
            if config.embed_backbone and model.extractor.spec.backbone:
                model.extractor.save_backbone(folder / BACKBONE_FOLDER)
        model.extractor.unload()
        if not config.num_neighbours:
            return
        if processes.is_main:
            if memory is None or (plan.args.replace_memory and is_new):
                settings = (config.retrieval_metric, config.regions_per_neighbour, config.exact_search)
                memory = NeighbourMemory(model.extractor, *settings, names=memory.names if memory else ())
            if is_new:
                memory = remember(memory, self.split, folder / MEMORY_FOLDER)
                memory = with_text(memory, text.groups, text.bridge, folder / MEMORY_FOLDER) if text else memory
            memory.save(folder / MEMORY_FOLDER)
        processes.wait()
        model.memory = NeighbourMemory.load(folder / MEMORY_FOLDER)
        state.memory_fingerprint = model.memory.fingerprint
        if is_new:
            model.neighbour_scale.fit(model.memory)


def _captioned(dataset: Dataset | None) -> Dataset | None:
    if dataset is None:
        return None
    rows = [row for row, captions in enumerate(dataset.with_format(None)["captions"]) if any(captions or ())]
    if len(rows) == len(dataset):
        return dataset
    logger.warning("%d images have no caption and are left out.", len(dataset) - len(rows))
    return dataset.select(rows)
