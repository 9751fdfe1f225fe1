"""From photos in any form to the padded regions of a batch, for each feature extractor that a captioner has."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..errors import SettingError
from ..memory.memory import Identity
from ..photos.extractor import RegionExtractor
from ..photos.families import BackboneOutput
from ..photos.metadata.people import NOBODY, People
from ..photos.preprocessing import unpad_pixels


@dataclass
class PreparedImage:
    """A photo's pixels by `preprocessing_id`, or its regions by the `fingerprint` of their features."""

    pixels: dict[str, Tensor] = field(default_factory=dict)
    regions: dict[str, Tensor] = field(default_factory=dict)
    identity: Identity | None = None  # of a photo that is being scored, and mustn't find itself in the memory
    photo: Any = None  # for a writer that reads the pixels itself
    picture: str | None = None  # the digest of a library's photo
    people: People = NOBODY  # who is tagged in its files


def prepare_image(image: Any, extractors: Sequence[RegionExtractor]) -> PreparedImage:
    """`image` is a photo in any form, or a float array of regions."""
    if isinstance(image, PreparedImage):
        return image
    if getattr(image, "ndim", 0) == 2 and "float" in str(image.dtype):
        return PreparedImage(regions={each.spec.fingerprint: each.checked_regions(image) for each in extractors})
    distinct = {extractor.spec.preprocessing_id: extractor for extractor in extractors}
    return PreparedImage(pixels={name: extractor.pixels(image) for name, extractor in distinct.items()})


def prepare_pixels(values: Tensor, mask: Tensor | None, extractors: Sequence[RegionExtractor]) -> list[PreparedImage]:
    names = {extractor.spec.preprocessing_id for extractor in extractors}
    if len(names) > 1:
        raise SettingError("The members prepare photos differently, so pass `images=` and not `pixel_values`.")
    return [PreparedImage(dict.fromkeys(names, photo)) for photo in unpad_pixels(values, mask)]


def extract_regions(
    images: Sequence[PreparedImage], extractors: Sequence[RegionExtractor], device: torch.device
) -> list[tuple[Tensor, Tensor]]:
    """Regions and their mask for each extractor. A backbone that several of them use runs once."""
    photos = [image.pixels for image in images if image.pixels]
    outputs: dict[tuple[str, str], list[BackboneOutput]] = {}
    batches = []
    for extractor in extractors:
        spec = extractor.spec
        if photos and (spec.backbone_id, spec.precision) not in outputs:
            pixels = [photo[spec.preprocessing_id] for photo in photos]
            outputs[spec.backbone_id, spec.precision] = extractor.run(pixels, device)
        extracted = map(extractor.regions, outputs.get((spec.backbone_id, spec.precision), []))
        batches.append(pad_regions([next(extracted) if i.pixels else i.regions[spec.fingerprint] for i in images]))
    return batches


def pad_regions(images: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """`regions` (batch, regions, width) and `region_mask`."""
    if not images:
        raise SettingError("The list of images is empty.")
    counts = torch.tensor([len(image) for image in images])
    return pad_sequence(list(images), batch_first=True), torch.arange(int(counts.max())) < counts[:, None]


def unpad_regions(regions: Tensor, region_mask: Tensor | None) -> list[np.ndarray]:
    images = regions.detach().float().cpu().numpy()
    masks = np.ones(images.shape[:2], bool) if region_mask is None else region_mask.bool().cpu().numpy()
    return [image[mask] for image, mask in zip(images, masks, strict=True)]
