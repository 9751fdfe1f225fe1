"""Fitting a model to its training data: its vocabulary, caption length and statistics."""

import copy
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.extraction import CachedSplit
from ..data.text.keywords import extend_index
from ..models.adjusting import check_alive, family_of, rebuilt
from ..models.configuration_base import CaptionConfig
from ..models.modeling_base import CaptionModel
from ..photos.cache.feature_cache import CacheDir
from ..photos.extractor import RegionExtractor
from ..text.caption_encoder import CaptionEncoder
from ..text.keywords import general_keywords
from ..text.tokenizers import extend_tokenizer, train_tokenizer

logger = logging.getLogger(__name__)
_ROWS_AT_ONCE = 1000
_STATISTICS_REGIONS = 20_000
_COVERED_CAPTIONS = 0.995
_TOKEN_LIMITS = (16, 200)


def new_model(
    config: CaptionConfig,
    extractor: RegionExtractor,
    split: CachedSplit,
    further: Sequence[str] = (),
    cache_dir: CacheDir = None,
) -> CaptionModel:
    """`further` are captions to learn besides the split's."""
    config, spec = copy.deepcopy(config), extractor.spec
    tokenizer = train_tokenizer(
        _all_captions(split, further), config.tokenizer_type, config.min_word_count, config.max_subwords
    )
    config.fit_tokenizer(tokenizer)
    config.max_caption_tokens = _fit_length(tokenizer, _all_captions(split, further), config.max_caption_tokens)
    config.features, config.region_size, config.pooled_region = asdict(spec), spec.width, spec.pooled
    if spec.backbone is None:
        config.backbone = None
    elif Path(spec.backbone).is_dir():
        config.embed_backbone = True  # nobody else could follow a reference to a local folder
    family = family_of(config)
    family.fit_config(config, _all_captions(split, further))
    model = family(config)
    model.tokenizer, model.extractor = tokenizer, extractor
    count = min(len(split), max(200, _STATISTICS_REGIONS // len(split.regions(0))))
    photos = [torch.from_numpy(split.regions(row)) for row in np.linspace(0, len(split) - 1, count).astype(int)]
    check_alive(config, max(map(len, photos)))
    if config.standardise_regions:
        model.image_encoder.projection.fit(photos)
    if model.keywords is not None:
        extend_index(model, general_keywords(), cache_dir)
        model.keywords.fit(torch.stack([photo[0] for photo in photos]), _all_captions(split, further))
    return model


def with_new_words(model: CaptionModel, split: CachedSplit, further: Sequence[str] = ()) -> CaptionModel:
    """The model with room for the split's frequent words; itself, if it needs none."""
    config = model.config
    tokenizer = extend_tokenizer(model.tokenizer, _all_captions(split, further), config.min_word_count)
    longest = _fit_length(tokenizer, _all_captions(split, further), config.max_caption_tokens)
    if (len(tokenizer), longest) == (config.vocab_size, config.max_caption_tokens):
        return model
    logger.info("The vocabulary gains %d words.", len(tokenizer) - config.vocab_size)
    return rebuilt(model, tokenizer, vocab_size=len(tokenizer), max_caption_tokens=longest)


def _all_captions(split: CachedSplit, further: Sequence[str]) -> Iterator[str]:
    yield from (text for part in split.table.iter(_ROWS_AT_ONCE) for texts in part["captions"] for text in texts)
    yield from further


def _fit_length(tokenizer: Any, captions: Iterator[str], limit: int | None) -> int:
    encoder = CaptionEncoder(tokenizer)
    lengths = np.fromiter((len(encoder.tokens([caption])[0]) for caption in captions), np.int32)
    if limit is None:
        limit = int(np.clip(np.quantile(lengths, _COVERED_CAPTIONS, method="higher"), *_TOKEN_LIMITS))
    if cut := int((lengths > limit).sum()):
        logger.warning(
            "%d of %d training captions are cut to %d tokens. --max_caption_tokens %d would keep all.",
            *(cut, len(lengths), limit, lengths.max()),
        )
    return limit
