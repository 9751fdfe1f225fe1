"""From a photo to pixel values, always through Pillow, so that torchvision can't change a caption."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..errors import SettingError
from .images import read_image

_SPARE_DETAIL = 1.5


def published_preprocessing(backbone: str, **hub_options: Any) -> dict[str, Any]:
    """The backbone's own settings. They are kept as published, so a library upgrade changes no fingerprint."""
    from transformers import ImageProcessingMixin

    settings, _ = ImageProcessingMixin.get_image_processor_dict(backbone, **hub_options)
    legacy_type = settings.pop("feature_extractor_type", "").replace("FeatureExtractor", "ImageProcessor")
    settings["image_processor_type"] = settings.get("image_processor_type", legacy_type).removesuffix("Fast")
    return {key: value for key, value in settings.items() if key not in ("processor_class", "auto_map")}


def build_image_processor(settings: dict[str, Any]) -> Any:
    import transformers

    name = str(settings.get("image_processor_type"))
    found = getattr(transformers, f"{name}Pil", None) or getattr(transformers, name, None)
    if not (isinstance(found, type) and issubclass(found, transformers.ImageProcessingMixin)):
        raise SettingError(f"transformers has no image processor {name!r} that works with the installed packages.")
    return found.from_dict(dict(settings))  # type: ignore[attr-defined]


def photo_pixels(image_processor: Any, photo: Any) -> Tensor:
    """(channels, height, width). One photo at a time, since batches of some processors affect each other."""
    image = read_image(photo, _least_side(image_processor))
    return image_processor(images=[image], return_tensors="pt")["pixel_values"][0]


def _least_side(image_processor: Any) -> int | None:
    """How small a photo may be when it reaches the processor, with some detail to spare for its own filter."""
    size = dict(getattr(image_processor, "size", None) or {}) if getattr(image_processor, "do_resize", False) else {}
    sides = [size.get(name) or 0 for name in ("height", "width", "shortest_edge")]
    return round(_SPARE_DETAIL * max(sides)) or None


def pad_pixels(photos: Sequence[Tensor]) -> dict[str, Tensor]:
    """`pixel_values` and, where sizes differ, a `pixel_mask`."""
    if len({photo.shape for photo in photos}) == 1:
        return {"pixel_values": torch.stack(list(photos))}
    height, width = (max(photo.shape[axis] for photo in photos) for axis in (1, 2))
    pixel_values = photos[0].new_zeros(len(photos), len(photos[0]), height, width)
    pixel_mask = torch.zeros(len(photos), height, width, dtype=torch.long)
    for index, photo in enumerate(photos):
        pixel_values[index, :, : photo.shape[1], : photo.shape[2]] = photo
        pixel_mask[index, : photo.shape[1], : photo.shape[2]] = 1
    return {"pixel_values": pixel_values, "pixel_mask": pixel_mask}


def unpad_pixels(pixel_values: Tensor, pixel_mask: Tensor | None) -> list[Tensor]:
    if pixel_mask is None:
        return list(pixel_values)
    return [
        photo[:, : int(mask[:, 0].sum()), : int(mask[0].sum())]
        for photo, mask in zip(pixel_values, pixel_mask, strict=True)
    ]
