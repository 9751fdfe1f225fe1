"""What turns a photo into regions. Models, memories and caches store it, so that they can't be mismatched."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from ..errors import SettingError, unknown_choice
from ..storage import digest_json
from .acceleration.devices import choose_device
from .acceleration.switch import has_int8

PRECISIONS = ("float32", "int8", "auto")


@dataclass(frozen=True)
class FeatureSpec:
    """`backbone` is None for regions that come from files.

    An image's regions are its pooled output, if `pooled`, and then `grid` x `grid` cells row by row or,
    if `objects`, detections from the most confident down.
    """

    width: int
    backbone: str | None = None
    revision: str | None = None  # a commit on the Hub, or the digest of a local folder
    preprocessing: dict[str, Any] = field(default_factory=dict)
    grid: int | None = None
    pooled: bool = False
    objects: bool = True
    precision: str = "float32"  # it has a cache of its own, but shares memories

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise unknown_choice("backbone_precision", self.precision, PRECISIONS)

    @cached_property
    def preprocessing_id(self) -> str:
        return digest_json(self.preprocessing)

    @cached_property
    def backbone_id(self) -> str:
        return digest_json([self.revision, self.preprocessing, self.width])

    @cached_property
    def wants_int8(self) -> bool:
        """ "auto" is int8 where that is the fastest: on a processor that has it, with no GPU beside it."""
        if self.precision == "auto":
            return has_int8() and choose_device().type == "cpu"
        return self.precision == "int8"

    @cached_property
    def fingerprint(self) -> str:
        """Of the features as they are computed here: where int8 can't run they are float32's, and share its cache."""
        is_int8 = self.wants_int8 and has_int8()
        return digest_json([self.backbone_id, self.grid, self.pooled] + ["int8"] * is_int8)

    def describe(self) -> str:
        if self.backbone is None:
            return f"region files of width {self.width}"
        return f"{self.backbone} (revision {str(self.revision)[:8]}, preprocessing {self.preprocessing_id[:8]})"

    def check_region_count(self, count: int) -> None:
        cells = count - self.pooled
        if not self.objects and math.isqrt(cells) ** 2 != cells:
            choices = ", ".join(str(side**2 + self.pooled) for side in range(1 - self.pooled, 5))
            raise SettingError(f"{count} regions per neighbour don't make a square grid. Try {choices}, ...")

    def fewer_regions(self, regions: np.ndarray, count: int) -> np.ndarray:
        """At most `count` regions that stand for all of `regions` (regions, width)."""
        if self.objects or count >= len(regions) or count == self.pooled:
            return regions[:count]
        assert self.grid is not None
        cells = torch.from_numpy(regions[self.pooled :].astype(np.float32)).T.unflatten(1, (self.grid, self.grid))
        coarse = F.adaptive_avg_pool2d(cells, math.isqrt(count - self.pooled)).flatten(1).T
        return np.concatenate([regions[: self.pooled], coarse.numpy().astype(regions.dtype)])
