"""What a step minimises: cross-entropy (eq. 7) or the self-critical loss (eqs. 8 and 9)."""

import math
import pkgutil
import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..checking.word_check import NO_CHECK, has_check
from ..data.collator import Collator
from ..data.extraction import CachedSplit
from ..data.processes import Processes
from ..errors import SettingError, TrainingError
from ..metrics.caption_stats import dangling_share
from ..metrics.reward import CiderReward
from ..text.caption_encoder import IGNORED_LABEL
from .caption_choice import typical_captions
from .check_fit import false_words
from .plan.schedule import rows_of_step
from .text import RunText, TextCollator
from .word_lessons import WordLessons, holds

RewardFunction = Callable[[list[str], list[list[str]]], Sequence[float]]
_MISSED_WORD = 0.5


@dataclass
class Batch:
    inputs: dict[str, Any]
    references: list[list[str]]
    weight: float  # what its mean loss is a mean over, so that a step doesn't depend on how it is split


class Objective:
    """Makes a batch of some rows, and gives its loss and what else there is to log."""

    batch: Callable[..., Batch]
    _text_batch: Callable[..., Batch]
    loss: Callable[..., tuple[Tensor, dict[str, Any]]]

    def __init__(self, model: Any, split: CachedSplit, args: Any, text: RunText | None, typical: int | None) -> None:
        self.model, self.args, self.images = model, args, len(split)
        self.collator = Collator(model, split, args.spare_neighbours, args.neighbour_dropout)
        self._lessons = None if model.keywords is None else WordLessons(model.keywords, args.wanted_word_share)
        self._text_per_image = text.per_image if text else 0.0
        if text and text.per_image:
            learned = typical_captions(list(text.groups.values()), typical)
            self._text = TextCollator(text.groups, learned, text.bridge, self.collator)

    def text_batches(self, step: int, images: int, processes: Processes, parts: int, rng: Any) -> list[Batch]:
        """This process's captions without photos, for a step with `images` photos in all."""
        if not self._text_per_image:
            return []
        count = math.ceil(self._text_per_image * images)
        rows = processes.share(rows_of_step(step, count, len(self._text), self.args.seed))
        return [self._text_batch(rows[part::parts], rng) for part in range(min(parts, len(rows)))]

    def _varied(
        self, inputs: dict[str, Any], captions: list[list[str]], rng: np.random.Generator
    ) -> tuple[dict[str, Any], list[list[str]]]:
        if self._lessons is None:
            return inputs, captions
        changes, captions = self._lessons.vary(inputs["regions"], captions, rng)
        return inputs | changes, captions

    def frozen_parameters(self, progress: float) -> list[nn.Parameter]:
        return self.model.image_parameters() if self.args.freeze_image_layers else []


class CrossEntropy(Objective):
    def __init__(self, model: Any, split: CachedSplit, args: Any, text: RunText | None = None) -> None:
        super().__init__(model, split, args, text, args.typical_captions)
        count = args.typical_captions
        self._typical = typical_captions(split.table["captions"][:], count) if count else None

    def batch(self, rows: Sequence[int], rng: np.random.Generator) -> Batch:
        learned = references = self.collator.references(rows)
        if self._typical:
            learned = [[own[number] for number in self._typical[row]] for row, own in zip(rows, learned, strict=True)]
        return self._with_captions(self.collator.images(rows, rng), learned, references, rng)

    def _text_batch(self, rows: Sequence[int], rng: np.random.Generator) -> Batch:
        lessons = self._text.lessons(rows)
        learned, references = [[own[number]] for own, number in lessons], [own for own, _ in lessons]
        return self._with_captions(self._text.images(rows, rng), learned, references, rng)

    def _with_captions(
        self, inputs: dict[str, Any], learned: list[list[str]], references: list[list[str]], rng: np.random.Generator
    ) -> Batch:
        inputs, learned = self._varied(inputs, learned, rng)
        for image, wanted in enumerate(inputs.get("attributes", ())):
            if fitting := [text for text in learned[image] if holds(text, wanted)]:
                learned[image] = fitting
            else:  # as for a word that the caption has with a capital letter
                wanted.clear()
        inputs |= self.collator.captions(learned, self.args.captions_per_image, rng)
        tokens = float((inputs["labels"][:, 1:] != IGNORED_LABEL).sum())
        return Batch(inputs | self.model.training_inputs(references), references, tokens)

    def loss(self, wrapped: nn.Module, batch: Batch, progress: float) -> tuple[Tensor, dict[str, Any]]:
        output = wrapped(
            # As an array the labels stay on the host, where DDP would move a tensor to the GPU.
            **batch.inputs | {"labels": batch.inputs["labels"].numpy()},
            label_smoothing=self.args.label_smoothing_factor,
            scheduled_sampling=self.args.scheduled_sampling * progress,
            output_logits=False,
        )
        return output.loss, output.family_losses()

    def frozen_parameters(self, progress: float) -> list[nn.Parameter]:
        return super().frozen_parameters(progress) + self.model.frozen_parameters(progress)


class SelfCritical(Objective):
    """Samples through `forward`, where DDP sees it, so one pass gives the captions and their gradient."""

    def __init__(
        self,
        model: Any,
        split: CachedSplit,
        args: Any,
        reward: RewardFunction | None = None,
        text: RunText | None = None,
    ) -> None:
        super().__init__(model, split, args, text, None)
        self._reward: Any = reward or CiderReward(split.table["captions"])
        if args.truth_reward and not has_check(model.extractor.spec):
            raise SettingError(f"truth_reward needs the check of words. {NO_CHECK}")

    def batch(self, rows: Sequence[int], rng: np.random.Generator) -> Batch:
        return Batch(*self._varied(self.collator.images(rows, rng), self.collator.references(rows), rng), len(rows))

    def _text_batch(self, rows: Sequence[int], rng: np.random.Generator) -> Batch:
        references = [own for own, _ in self._text.lessons(rows)]
        return Batch(*self._varied(self._text.images(rows, rng), references, rng), len(rows))

    def loss(self, wrapped: nn.Module, batch: Batch, progress: float) -> tuple[Tensor, dict[str, Any]]:
        # The policy is the model without dropout. `eval()` would do, but cuDNN's LSTM has no gradient in that mode.
        self.model.eval()
        for module in self.model.modules():
            if isinstance(module, nn.LSTM):
                module.train()
        inputs = batch.inputs | self.model.training_inputs(batch.references)
        output = wrapped(**inputs, num_samples=self.args.scst_samples, temperature=self.args.scst_temperature)
        texts, rewards = self._rewards(output.sequences, batch.references)
        rewards = rewards - self._misses(texts, batch)
        greedy = None
        if self.args.scst_baseline == "greedy":
            greedy_texts, greedy = self._rewards(self._greedy(inputs), batch.references)
            greedy = greedy - self._misses(greedy_texts, batch)
        advantage = advantages(rewards, self.args.scst_baseline, greedy).flatten().to(self.model.device)
        # Per token of the longest caption allowed: a constant, so that the split into batches changes nothing.
        loss = (advantage * output.token_losses.sum(1)).mean() / self.model.max_new_tokens
        logs = {"reward": rewards.mean(), "advantage": advantage.abs().mean(), "dangling_share": dangling_share(texts)}
        return loss + sum(output.family_losses().values()), logs | output.family_losses()

    def _misses(self, texts: list[str], batch: Batch) -> Tensor:
        """(images, samples): what a caption loses for a false word or a missing wanted one. CIDEr forgives both."""
        images = len(batch.references)
        wanted, per_image = batch.inputs.get("attributes", [[]] * images), len(texts) // images
        missed = [not holds(text, wanted[row // per_image]) for row, text in enumerate(texts)]
        losses, regions = _MISSED_WORD * torch.tensor(missed).view(images, per_image), batch.inputs["regions"]
        if self.args.truth_reward and regions.shape[1] > 1:  # a scene without a photo has nothing to check
            losses = losses + self.args.truth_reward * false_words(regions, texts, wanted)
        return losses

    @torch.no_grad()
    def _greedy(self, inputs: dict[str, Any]) -> Tensor:
        unwritten = torch.tensor(self.model.special.unwritten, device=self.model.device)
        return self.model.language_model.continue_freely(
            self.model.encode(**inputs).context,
            1,
            self.model.max_new_tokens,
            lambda logits, *_: logits.index_fill(1, unwritten, -torch.inf).argmax(1),
        )

    def _rewards(self, ids: Tensor, references: list[list[str]]) -> tuple[list[str], Tensor]:
        """The captions, and their rewards as (images, samples)."""
        texts = self.model.caption_encoder.texts(ids)
        repeated = [captions for captions in references for _ in range(len(ids) // len(references))]
        ended, reward = (ids == self.model.special.end).any(1).tolist(), self._reward
        values = reward(texts, repeated, ended) if isinstance(reward, CiderReward) else reward(texts, repeated)
        rewards = torch.as_tensor(values, dtype=torch.float32, device="cpu")
        if rewards.shape != (len(texts),):
            raise TrainingError(f"A reward must be one number per caption: {len(texts)}, not {tuple(rewards.shape)}.")
        return texts, rewards.view(len(references), -1)


def advantages(rewards: Tensor, baseline: str, greedy_rewards: Tensor | None = None) -> Tensor:
    """Rewards (images, samples) less the baseline b of eq. 9."""
    if baseline == "greedy":
        assert greedy_rewards is not None
        return rewards - greedy_rewards
    if baseline == "leave_one_out":
        return rewards - (rewards.sum(1, keepdim=True) - rewards) / (rewards.shape[1] - 1)
    return rewards - rewards.mean(1, keepdim=True)


def import_reward(name: str) -> RewardFunction:
    """`package.module:function`, or `file.py:function`."""
    source, _, function = name.rpartition(":")
    try:
        return runpy.run_path(source)[function] if source.endswith(".py") else pkgutil.resolve_name(name)
    except (ImportError, AttributeError, KeyError, ValueError, OSError) as error:
        raise SettingError(f"reward_function {name!r} is no module:function or file.py:function: {error!r}") from error
