"""Whether the check of words suits a model's training captions, and what it adds to a reward."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..checking.word_check import has_check, stored_check
from ..data.extraction import CachedSplit

logger = logging.getLogger(__name__)
_PHOTOS = 300
_PASSES_FROM = 0.3
# A word belongs to the style if this share of the photos' captions have it, and the check mostly doesn't see it.
_STYLE_FROM, _FEWEST_PHOTOS, _MOST_STYLE_WORDS = 0.2, 3, 12
_SUITS_FROM = 0.6  # the share of the other words that must pass


def settle_check(model: Any, split: CachedSplit) -> None:
    """Turn the check off where it would spoil the model's captions, as for X-rays or another language."""
    config = model.config
    config.borrowed_captions = False  # they are in the starter's wording, and not in that of these captions
    config.word_check = config.word_check and has_check(model.extractor.spec)
    if not config.word_check:
        return
    rows = np.unique(np.linspace(0, len(split) - 1, _PHOTOS).astype(int)).tolist()
    sights = stored_check().look(torch.from_numpy(np.stack([split.regions(row) for row in rows])))
    used, passed, photos = Counter[str](), Counter[str](), Counter[str]()
    for sight, captions in zip(sights, split.table.select(rows)["captions"], strict=True):
        judged = [each for text in captions for each in sight.judge(text)]
        used.update(claim.text for claim, _ in judged)
        passed.update(claim.text for claim, chance in judged if (chance or 0) >= _PASSES_FROM)
        photos.update({claim.text for claim, _ in judged})
    common = (word for word, count in photos.most_common() if count >= max(_FEWEST_PHOTOS, _STYLE_FROM * len(rows)))
    style = [word for word in common if passed[word] < used[word] / 2][:_MOST_STYLE_WORDS]
    others = used.keys() - set(style)
    share = sum(passed[word] for word in others) / max(1, sum(used[word] for word in others))
    config.word_check, config.trusted_words = share >= _SUITS_FROM, sorted({*config.trusted_words, *style})
    if not config.word_check:
        logger.info("The check of words bears out only %.0f%% of these captions' words, so it is off.", 100 * share)


def false_words(regions: Tensor, texts: Sequence[str], wanted: Sequence[Sequence[str]]) -> Tensor:
    """(images, samples): how many words of each text are expected to be false. Wanted words don't count."""
    sights, per_image, counts = stored_check().look(regions), len(texts) // len(regions), []
    for row, text in enumerate(texts):
        sight = sights[row // per_image]
        exempt = sight.words_of(", ".join(wanted[row // per_image]))
        counts.append(sum(1 - (chance or 0) for claim, chance in sight.judge(text) if claim.text not in exempt))
    return torch.tensor(counts, dtype=torch.float32).view(-1, per_image)
