"""Fitting a model to its training data: backbone, vocabulary and statistics."""

import copy
import logging
import statistics
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from ..data.extraction import CachedSplit
from ..errors import DataError, ImageError, SettingError
from ..models.auto import FAMILIES
from ..models.configuration_base import CaptionConfig
from ..models.ensemble import load_captioner
from ..models.modeling_base import CaptionModel
from ..text.caption_encoder import CaptionEncoder
from ..text.tokenizers import extend_tokenizer, train_tokenizer
from ..vision.extractor import RegionExtractor
from ..vision.feature_spec import FeatureSpec
from ..vision.region_files import read_regions

logger = logging.getLogger(__name__)
_WIDTH_SAMPLE = 25
_ROWS_AT_ONCE = 1000
_STATISTICS_REGIONS = 20_000
_COVERED_CAPTIONS = 0.995
_TOKEN_LIMITS = (16, 200)
# The settings that trained weights don't depend on.
ADJUSTABLE = frozenset(
    {"dropout", "refiner_dropout", "max_caption_tokens", "min_word_count", "neighbour_caption_tokens"}
    | {"embed_backbone", "max_attributes", "true_attribute_share", "attribute_stage_share"}
    | {"neighbour_words", "consensus", "region_dropout"}
)


def load_single_model(
    name: Any, settings: Mapping[str, Any] | None = None, may_adjust: bool = True, **options: Any
) -> CaptionModel:
    """A saved model to train further, with `settings` applied where they can be."""
    model = load_captioner(name, **options)
    if not isinstance(model, CaptionModel):
        raise SettingError(f"{name} is an ensemble. Train its members one by one.")
    family = next(key for key, kind in FAMILIES.items() if isinstance(model, kind))
    saved = model.config.to_dict() | {"family": family}
    changed = {key: value for key, value in (settings or {}).items() if saved.get(key) != value}
    for key, value in changed.items():
        if not (may_adjust and key in ADJUSTABLE and key in saved):
            raise SettingError(f"{name} was trained with {key}={saved.get(key)!r}, which can't become {value!r}.")
    return _rebuilt(model, model.tokenizer, **changed) if changed else model


def new_extractor(config: CaptionConfig, dataset: Dataset) -> RegionExtractor:
    if "features" in dataset.column_names:
        return RegionExtractor(FeatureSpec(_usual_width(dataset["features"][:_WIDTH_SAMPLE])))
    if config.backbone is None:
        raise DataError("These settings have no backbone, and need precomputed regions. Name those with --features.")
    extractor = RegionExtractor.from_backbone(
        config.backbone,
        grid=config.region_grid,
        pooled=config.pooled_region,
        revision=config.backbone_revision,
        **config.image_processing,
    )
    extractor.spec.check_region_count(config.regions_per_neighbour)
    return extractor.with_precision(config.backbone_precision)


def _usual_width(locators: list[str]) -> int:
    """One broken or odd file mustn't decide for all."""
    widths, errors = [], []
    for locator in locators:
        try:
            widths.append(read_regions(locator).shape[1])
        except ImageError as error:
            errors.append(error)
    if not widths:
        raise errors[0]
    return statistics.mode(widths)


def family_of(config: CaptionConfig) -> Any:
    return next(family for family in FAMILIES.values() if isinstance(config, family.config_class))


def check_buildable(config: CaptionConfig) -> None:
    """Find a wrong name or size now, and not after an hour of extraction."""
    with torch.device("meta"), warnings.catch_warnings(action="ignore"):
        family_of(config)(copy.deepcopy(config))


def new_model(config: CaptionConfig, extractor: RegionExtractor, split: CachedSplit) -> CaptionModel:
    config, spec = copy.deepcopy(config), extractor.spec
    tokenizer = train_tokenizer(_all_captions(split), config.tokenizer_type, config.min_word_count)
    config.vocab_size = len(tokenizer)
    config.max_caption_tokens = _fit_length(tokenizer, split, config.max_caption_tokens)
    config.features, config.region_size, config.pooled_region = asdict(spec), spec.width, spec.pooled
    if spec.backbone is None:
        config.backbone = None
    elif Path(spec.backbone).is_dir():
        config.embed_backbone = True  # nobody else could follow a reference to a local folder
    family = family_of(config)
    family.fit_config(config, _all_captions(split))
    model = family(config)
    model.tokenizer, model.extractor = tokenizer, extractor
    if config.standardise_regions:
        count = min(len(split), max(200, _STATISTICS_REGIONS // len(split.regions(0))))
        rows = np.linspace(0, len(split) - 1, count).astype(int)
        model.image_encoder.projection.fit([torch.from_numpy(split.regions(row)) for row in rows])
    return model


def with_new_words(model: CaptionModel, split: CachedSplit) -> CaptionModel:
    """The model with room for the split's frequent words; itself, if it needs none."""
    config = model.config
    tokenizer = extend_tokenizer(model.tokenizer, _all_captions(split), config.min_word_count)
    longest = _fit_length(tokenizer, split, config.max_caption_tokens)
    if (len(tokenizer), longest) == (config.vocab_size, config.max_caption_tokens):
        return model
    logger.info("The vocabulary gains %d words.", len(tokenizer) - config.vocab_size)
    return _rebuilt(model, tokenizer, vocab_size=len(tokenizer), max_caption_tokens=longest)


def _rebuilt(model: CaptionModel, tokenizer: Any, **changes: Any) -> CaptionModel:
    rebuilt = family_of(model.config)(type(model.config).from_dict(model.config.to_dict() | changes))
    trained = model.state_dict()
    for name, weight in rebuilt.state_dict().items():  # only the vocabulary's axis grows
        weight[tuple(map(slice, trained[name].shape))] = trained[name]
    rebuilt.tokenizer, rebuilt.extractor, rebuilt.memory = tokenizer, model.extractor, model.memory
    rebuilt.generation_config = copy.deepcopy(model.generation_config)
    return rebuilt


def _all_captions(split: CachedSplit) -> Iterator[str]:
    return (text for part in split.table.iter(_ROWS_AT_ONCE) for texts in part["captions"] for text in texts)


def _fit_length(tokenizer: Any, split: CachedSplit, limit: int | None) -> int:
    encoder = CaptionEncoder(tokenizer)
    lengths = np.fromiter((len(encoder.tokens([caption])[0]) for caption in _all_captions(split)), np.int32)
    if limit is None:
        limit = int(np.clip(np.quantile(lengths, _COVERED_CAPTIONS, method="higher"), *_TOKEN_LIMITS))
    if cut := int((lengths > limit).sum()):
        logger.warning(
            "%d of %d training captions are cut to %d tokens. --max_caption_tokens %d would keep all.",
            *(cut, len(lengths), limit, lengths.max()),
        )
    return limit
