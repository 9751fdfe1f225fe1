"""The extractor for a data set that has no model yet."""

import statistics

from datasets import Dataset

from ..errors import DataError, ImageError
from ..models.configuration_base import CaptionConfig
from ..photos.acceleration.siglip import QuickSiglip
from ..photos.extractor import RegionExtractor
from ..photos.feature_spec import FeatureSpec
from ..photos.region_files import read_regions

_WIDTH_SAMPLE = 25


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
    is_untried = config.backbone_precision == "auto" and not QuickSiglip.is_like(extractor.backbone)
    return extractor.with_precision("float32" if is_untried else config.backbone_precision)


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
