from dataclasses import field
from typing import ClassVar

from ..configuration_base import CaptionConfig


class AttributeDrivenConfig(CaptionConfig):
    """The captioner of *Show, Observe and Tell*. `attribute_variant` picks a row of its Table 3."""

    model_type = "neighbourcap_attribute"

    refiner: str | None = None
    attention: str = "additive"
    attribute_variant: str = "full"
    attribute_predictor: str = "recurrent"
    num_attributes: int = 1000
    max_attributes: int = 20
    true_attribute_share: float = 0.0
    attribute_stage_share: float = 0.0
    attribute_words: list[str] = field(default_factory=list)

    derived: ClassVar[frozenset[str]] = CaptionConfig.derived | {"attribute_words"}
    adjustable: ClassVar[frozenset[str]] = CaptionConfig.adjustable.union(
        ("max_attributes", "true_attribute_share", "attribute_stage_share")
    )
    choices: ClassVar[dict[str, tuple[str | None, ...]]] = CaptionConfig.choices | {
        "attribute_variant": ("full", "attributes", "regions", "a5"),
        "attribute_predictor": ("recurrent", "independent"),
    }
