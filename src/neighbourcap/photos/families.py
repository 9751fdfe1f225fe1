"""How each family of backbones is loaded, and how its output is read."""

import copy
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..errors import SettingError
from ..registry import Registry


class BackboneOutput(NamedTuple):
    local: Tensor  # (batch, width, rows, columns), or (batch, objects, width) from the most confident down
    pooled: Tensor  # (batch, width)


class BackboneFamily:
    """Reads any transformers model that gives patch tokens or a feature map. Subclass it for others."""

    def load(self, name: str, config: Any, **options: Any) -> nn.Module:
        from transformers import AutoModel

        tower = getattr(config, "vision_config", None) or config
        if getattr(tower, "mask_ratio", 0):  # a masked autoencoder would hide random patches
            tower = copy.deepcopy(tower)
            tower.mask_ratio = 0.0
        model, report = AutoModel.from_pretrained(name, config=tower, output_loading_info=True, **options)
        missing = sorted(report["missing_keys"])
        if any(key.startswith("pooler.") for key in missing):
            model.pooler = None  # classifiers are published without one, and a random one is noise
        if missing := [key for key in missing if not key.startswith("pooler.") and "mask_token" not in key]:
            raise SettingError(f"The backbone {name} lacks {len(missing)} of its weights, such as {missing[0]}.")
        return model

    def run(self, model: Any, pixel_values: Tensor) -> BackboneOutput:
        options = {}
        if hasattr(model.config, "mask_ratio"):  # rising noise keeps a masked autoencoder's patches in order
            patches = pixel_values[0, 0].numel() // model.config.patch_size**2
            options["noise"] = torch.arange(patches).to(pixel_values).expand(len(pixel_values), -1)
        output = model(pixel_values=pixel_values, **options)
        hidden, pooled = output.last_hidden_state, getattr(output, "pooler_output", None)
        if hidden.ndim == 3:
            rows, columns = _patch_grid(hidden.shape[1], pixel_values, getattr(model.config, "patch_size", None))
            if pooled is None and hidden.shape[1] > rows * columns:
                pooled = hidden[:, 0]
            hidden = hidden[:, -rows * columns :].transpose(1, 2).unflatten(2, (rows, columns))
        if pooled is None or pooled[0].numel() != hidden.shape[1]:
            pooled = hidden.mean((2, 3))
        return BackboneOutput(hidden, pooled.flatten(1))


def _patch_grid(tokens: int, pixel_values: Tensor, patch_size: object) -> tuple[int, int]:
    """Rows and columns of the patches, which follow any class and register tokens."""
    height, width = pixel_values.shape[-2:]
    if isinstance(patch_size, int) and (height // patch_size) * (width // patch_size) <= tokens:
        return height // patch_size, width // patch_size
    rows = math.isqrt(tokens * height // width)
    return rows, rows * width // height


class DetectorFamily(BackboneFamily):
    """DETR and its relatives: a region is the decoder's output for one object query."""

    def load(self, name: str, config: Any, **options: Any) -> nn.Module:
        from transformers import AutoModelForObjectDetection

        return AutoModelForObjectDetection.from_pretrained(name, config=config, **options)

    def run(self, model: Any, pixel_values: Tensor) -> BackboneOutput:
        output = model(pixel_values=pixel_values)
        logits = output.logits
        has_no_object_class = logits.shape[-1] > model.config.num_labels
        confidence = (logits.softmax(-1)[..., :-1] if has_no_object_class else logits.sigmoid()).amax(-1)
        objects = output.last_hidden_state[:, -logits.shape[1] :]
        order = confidence.argsort(dim=1, descending=True, stable=True)
        pooled = (confidence[..., None] * objects).sum(1) / confidence.sum(1, keepdim=True).clamp_min(1e-6)
        return BackboneOutput(objects.take_along_dim(order[..., None], dim=1), pooled)


FAMILIES: Registry[type[BackboneFamily]] = Registry("backbone family")
register_backbone = FAMILIES.register
for _model_type in ("detr", "conditional_detr", "dab-detr", "deformable_detr", "rt_detr", "rt_detr_v2", "yolos"):
    register_backbone(_model_type)(DetectorFamily)


def family_of(model_type: str) -> BackboneFamily:
    return FAMILIES[model_type]() if model_type in FAMILIES else BackboneFamily()
