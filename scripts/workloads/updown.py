"""Training, search and the reward on an UpDown model of the peer's default size."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from neighbourcap import AiAConfig, CaptionTrainingArguments
from neighbourcap.data.processes import Processes
from neighbourcap.metrics.reward import CiderReward
from neighbourcap.photos.extractor import RegionExtractor
from neighbourcap.photos.feature_spec import FeatureSpec
from neighbourcap.training.loop.stepper import Stepper
from neighbourcap.training.model_setup import new_model
from neighbourcap.training.objectives import CrossEntropy, SelfCritical

from . import made_up

SIZE, REGIONS, LONGEST, DROPOUT = 512, 37, 16, 0.5
TRAIN_IMAGES, SEARCH_IMAGES, REWARD_IMAGES, SAMPLES, SEARCH_TOKENS = 10, 32, 128, 5, 12
# An untrained model never stops. With this bias on the end token, samples are about as long as real captions.
END_BIAS = math.log(0.05 * len(made_up.WORDS))
Work = Callable[[], object]


class Inputs:
    """What both sides are given."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.spec = folder, FeatureSpec(made_up.WIDTH, pooled=True)
        self.split = made_up.split(1000, self.spec, REGIONS, folder)
        self.references: list[list[str]] = self.split.table["captions"][:]
        self.samples = made_up.captions(REWARD_IMAGES * SAMPLES, np.random.default_rng(1))

    def regions(self, rows: Any) -> torch.Tensor:
        return torch.from_numpy(np.stack([self.split.regions(row) for row in rows])).float()


class Ours:
    """In float32, as the peer is."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs

    def _model(self) -> Any:
        sizes = dict.fromkeys(("node_size", "embedding_size", "hidden_size", "attention_size"), SIZE)
        text = {"tokenizer_type": "word", "min_word_count": 1, "max_caption_tokens": LONGEST, "share_embeddings": False}
        config = AiAConfig(**sizes, **text, attention="additive", dropout=DROPOUT, refiner=None, num_neighbours=0)
        model = new_model(config, RegionExtractor(self.inputs.spec), self.inputs.split)
        model.language_model.output.bias.data[model.special.end] = END_BIAS
        return model

    def _steps(self, objective: str) -> Work:
        """Whole steps of the trainer, reading the batch included. The weights stay, so that the lengths do."""
        settings = {"global_batch_size": TRAIN_IMAGES, "max_steps": 10**6, "learning_rate": 1e-9}
        settings |= {"label_smoothing_factor": 0.0, "scst_baseline": "leave_one_out", "mixed_precision": "no"}
        args = CaptionTrainingArguments(str(self.inputs.folder), **settings)
        loss = (CrossEntropy if objective == "xe" else SelfCritical)(self._model(), self.inputs.split, args)
        stepper, numbers = Stepper(loss, args, Processes.alone(torch.device("cpu"))), itertools.count()
        return lambda: stepper.step(next(numbers))

    def xe(self) -> Work:
        return self._steps("xe")

    def scst(self) -> Work:
        return self._steps("scst")

    def beam(self) -> Work:
        model, regions = self._model().eval(), self.inputs.regions(range(SEARCH_IMAGES))
        model.generation_config.min_length = None
        lengths = {"min_new_tokens": SEARCH_TOKENS, "max_new_tokens": SEARCH_TOKENS}
        return lambda: model.generate(regions=regions, num_beams=3, **lengths)

    def reward(self) -> Work:
        """From text, with the references prepared, as in every epoch but the first."""
        cider = CiderReward(self.inputs.references)
        references = [texts for texts in self.inputs.references[:REWARD_IMAGES] for _ in range(SAMPLES)]
        return lambda: cider(self.inputs.samples, references)
