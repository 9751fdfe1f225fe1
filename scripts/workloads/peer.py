"""The same work through a checkout of ruotianluo/ImageCaptioning.pytorch, with its own model, losses and search."""

import contextlib
import importlib
import io
import itertools
import pickle
import sys
from argparse import Namespace
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from neighbourcap.errors import import_extra

from . import made_up
from . import updown as sizes
from .updown import Inputs, Work

IDS = {word: rank for rank, word in enumerate(made_up.WORDS, start=1)}  # 0 starts, ends and pads


def check_checkout(folder: Path) -> None:
    import_extra("six", package="six", purpose="The peer")
    for part in ("captioning/models", "cider/pyciderevalcap"):
        if not (folder / part).is_dir():
            sys.exit(f"{folder} has no {part}. Clone ImageCaptioning.pytorch with --recurse-submodules.")


def as_ids(captions: list[str]) -> np.ndarray:
    ids = np.zeros((len(captions), sizes.LONGEST), np.int64)
    for row, caption in zip(ids, captions, strict=True):
        words = caption.split()[: sizes.LONGEST]
        row[: len(words)] = [IDS[word] for word in words]
    return ids


def silent(work: Work) -> Work:
    def run() -> object:
        with contextlib.redirect_stdout(io.StringIO()):
            return work()

    return run


class Peer:
    def __init__(self, inputs: Inputs, checkout: Path) -> None:
        sys.path += [str(checkout), str(checkout / "cider")]
        names = ("captioning.models", "captioning.modules.loss_wrapper", "captioning.utils.rewards")
        self.models, self.losses, self.rewards = silent(lambda: [*map(importlib.import_module, names)])()
        self.inputs, self.references = inputs, [as_ids(captions) for captions in inputs.references]
        self.options = Namespace(
            **dict.fromkeys(("input_encoding_size", "rnn_size", "att_hid_size"), sizes.SIZE),
            **dict.fromkeys(("fc_feat_size", "att_feat_size"), made_up.WIDTH),
            **dict.fromkeys(("label_smoothing", "use_ppo", "bleu_reward_weight", "entropy_reward_weight"), 0),
            **dict.fromkeys(
                ("cider_reward_weight", "structure_loss_weight", "train_beam_size", "struc_use_logsoftmax"), 1
            ),
            caption_model="updown",
            num_layers=2,
            drop_prob_lm=sizes.DROPOUT,
            vocab={str(rank): word for word, rank in IDS.items()},
            vocab_size=len(IDS),
            max_length=sizes.LONGEST + 1,
            structure_loss_type="new_self_critical",
            train_sample_method="sample",
            train_sample_n=sizes.SAMPLES,
        )
        self._load_frequencies()

    def _load_frequencies(self) -> None:
        """The peer reads document frequencies from a pickle. This one is written here, and read at once."""
        frequencies: Counter[tuple[str, ...]] = Counter()
        for image in self.references:
            texts = [self.rewards.array_to_str(ids).split() for ids in image]
            frequencies.update(
                {tuple(t[at : at + n]) for t in texts for n in (1, 2, 3, 4) for at in range(len(t) - n + 1)}
            )
        stored = {"ref_len": len(self.references), "document_frequency": defaultdict(float, frequencies)}
        (self.inputs.folder / "frequencies.p").write_bytes(pickle.dumps(stored))
        self.rewards.init_scorer(str(self.inputs.folder / "frequencies"))

    def _model(self) -> Any:
        model = self.models.setup(self.options)
        model.logit.bias.data[0] = sizes.END_BIAS
        return model

    def _steps(self, self_critical: bool) -> Work:
        """Its batches are made beforehand, so its data loader isn't timed."""
        model, batches = self._model(), []
        wrapper, optimizer = self.losses.LossWrapper(model, self.options), torch.optim.Adam(model.parameters(), 1e-9)
        for start in range(0, 20 * sizes.TRAIN_IMAGES, sizes.TRAIN_IMAGES):
            rows = range(start, start + sizes.TRAIN_IMAGES)
            references, regions = [self.references[row] for row in rows], self.inputs.regions(rows)
            labels = torch.nn.functional.pad(torch.from_numpy(np.stack(references)), (1, 1))
            masks = (torch.arange(labels.shape[2]) < (labels > 0).sum(2, keepdim=True) + 2).float()
            batches.append((regions[:, 0], regions, labels, masks, None, references, torch.arange(len(rows))))
        stream = itertools.cycle(batches)

        def step() -> None:
            optimizer.zero_grad()
            wrapper(*next(stream), False, self_critical, False)["loss"].backward()
            torch.nn.utils.clip_grad_value_(model.parameters(), 0.1)
            optimizer.step()

        return silent(step)

    def xe(self) -> Work:
        return self._steps(False)

    def scst(self) -> Work:
        return self._steps(True)

    def beam(self) -> Work:
        model, regions = self._model().eval(), self.inputs.regions(range(sizes.SEARCH_IMAGES))
        model.seq_length = sizes.SEARCH_TOKENS  # its search always runs to the longest caption
        search = {"beam_size": 3, "sample_n": 1}
        return torch.no_grad()(lambda: model(regions[:, 0], regions, None, opt=search, mode="sample"))

    def reward(self) -> Work:
        samples, references = torch.from_numpy(as_ids(self.inputs.samples)), self.references[: sizes.REWARD_IMAGES]
        return silent(lambda: self.rewards.get_scores(references, samples, self.options))
