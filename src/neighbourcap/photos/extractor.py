"""The frozen backbone. It is no part of a model's weights, and is loaded only when a photo needs it.

So is transformers, here and in the modules that this imports, which spares a search of known photos three seconds.
"""

import copy
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor
from torch.nn import functional as F

from ..checksums import add_checksums, check_tensors
from ..errors import ImageError, MissingExtraError, NeighbourcapError, SettingError, StorageError
from ..storage import atomic_files, digest_file, digest_json, read_json, write_json
from ..weights import copy_out_of_file
from .acceleration.cores import on_own_cores
from .acceleration.int8 import quantise, stacked_linears
from .acceleration.quick_layers import quicken
from .acceleration.siglip import QuickSiglip
from .acceleration.switch import has_int8
from .downloads import weights_source
from .families import BackboneOutput, family_of
from .feature_spec import FeatureSpec
from .preprocessing import build_image_processor, photo_pixels, published_preprocessing

_LOADING = threading.Lock()
_MOST_VALUES_ON_EACH_CORE = 3 * 512**2  # larger photos take turns, or many cores would need gigabytes


class RegionExtractor:
    """Gives the regions that `spec` describes.

    `source` and `hub_options` say where the weights lie, if not under the name and revision in `spec`.
    """

    def __init__(self, spec: FeatureSpec, source: str | None = None, **hub_options: Any) -> None:
        self.spec = spec
        self._source = source or spec.backbone
        self._hub_options = hub_options if source else {**hub_options, "revision": spec.revision}
        self._backbone: Any = None

    @property
    def access(self) -> dict[str, Any]:
        """The options that hold for any download on this model's behalf."""
        return {key: value for key, value in self._hub_options.items() if key not in ("revision", "subfolder")}

    @classmethod
    def from_backbone(
        cls, name: str, *, grid: int, pooled: bool, revision: str | None = None, **preprocessing: Any
    ) -> "RegionExtractor":
        """Pin a backbone's revision, and run it once to learn its width."""
        from transformers.utils.hub import cached_file

        with naming_backbone(name):
            if (found := cached_file(name, "config.json", revision=revision)) is None:
                raise OSError("it has no config.json.")
            config_file = Path(found)
            if Path(name).is_dir():
                name = str(Path(name).resolve())
                files = [config_file, *sorted(Path(name).glob("*.safetensors"))]
                revision = digest_json([digest_file(file) for file in files])
            else:
                revision = config_file.parent.name
            settings = published_preprocessing(name, revision=revision) | preprocessing
        extractor = cls(FeatureSpec(0, name, revision, settings, grid, pooled))
        try:  # not square, as most photos aren't
            (probe,) = extractor.run([extractor.pixels(Image.new("RGB", (320, 240)))], torch.device("cpu"))
        except NeighbourcapError:
            raise
        except (RuntimeError, TypeError, ValueError, AttributeError) as error:
            raise SettingError(
                f"The backbone {name} can't read a photo that is prepared as {settings}: {error}"
            ) from error
        extractor.spec = replace(extractor.spec, width=len(probe.pooled), objects=probe.local.ndim == 2)
        return extractor

    def with_precision(self, precision: str) -> "RegionExtractor":
        """The same weights from the same place, run in another precision."""
        if precision == self.spec.precision:
            return self
        self._require_backbone()
        other = copy.copy(self)
        other.spec, other._backbone = replace(self.spec, precision=precision), None
        return other

    def _require_backbone(self) -> None:
        if self.spec.backbone is None:
            raise SettingError(
                f"This model was trained on precomputed regions ({self.spec.describe()}), so it can't read a photo. "
                "Give it regions from the same detector."
            )

    @cached_property
    def image_processor(self) -> Any:
        self._require_backbone()
        return build_image_processor(self.spec.preprocessing)

    @property
    def backbone(self) -> Any:
        self._require_backbone()
        with _LOADING:
            if self._backbone is None:
                self._backbone = self._load().eval().requires_grad_(False)
        return self._backbone

    def _load(self) -> Any:
        from transformers import AutoConfig
        from transformers.utils.hub import cached_file

        name, revision, is_int8 = str(self._source), str(self.spec.revision), self.spec.wants_int8 and has_int8()
        is_published = name == self.spec.backbone and not Path(name).is_dir()  # so its revision stands for its weights
        with naming_backbone(name), quiet_transformers():
            config = AutoConfig.from_pretrained(name, trust_remote_code=False, **self._hub_options)
            self._family = family_of(config.model_type)
            if is_int8 and is_published and (stored := QuickSiglip.stored(config, revision)):
                return stored
            options = {"dtype": torch.float32, "use_safetensors": True, "trust_remote_code": False}
            if name != self.spec.backbone:  # embedded in a model
                check_tensors(Path(cached_file(name, "model.safetensors", **self._hub_options)))
            model = self._family.load(weights_source(name, self._hub_options), config, **options, **self._hub_options)
        if is_int8 and QuickSiglip.is_like(model):
            model = QuickSiglip.of(model)
            if is_published:
                model.store(revision)
        elif self.spec.wants_int8:
            # Or the few weights that stay exact would keep all the others in memory.
            copy_out_of_file(model, except_weights_of=set(stacked_linears(model).values()))
            if not quantise(model) and self.spec.precision == "int8":
                raise SettingError(f"int8 is for transformer backbones, and {self.spec.backbone} isn't one.")
        quicken(model)
        return model

    def save_backbone(self, folder: Path) -> None:
        """Write the weights, unless `folder` has this revision of them already."""
        marker = folder / "revision.json"
        with suppress(StorageError):  # what is missing or damaged is written anew
            if read_json(marker).get("revision") == self.spec.revision:
                check_tensors(folder / "model.safetensors")
                return
        backbone = self.with_precision("float32").backbone
        marker.unlink(missing_ok=True)
        with atomic_files(folder) as staging, quiet_transformers():
            backbone.save_pretrained(staging)
            add_checksums(staging)
        write_json(marker, {"revision": self.spec.revision})

    def unload(self) -> None:
        """Free the backbone's memory until the next photo."""
        self._backbone = None

    def pixels(self, photo: Any) -> Tensor:
        return photo_pixels(self.image_processor, photo)

    def run(self, photos: Sequence[Tensor], device: torch.device) -> list[BackboneOutput]:
        """One output per photo. Only photos of one size share a batch: padding would change their regions."""
        device = torch.device("cpu") if self.spec.wants_int8 else device
        backbone = self.backbone.to(device)

        def read(indices: list[int]) -> dict[int, BackboneOutput]:
            batch = torch.stack([photos[index] for index in indices]).to(device, torch.float32)
            with torch.no_grad(), torch.autocast(device.type, enabled=False):
                local, pooled = self._family.run(backbone, batch)
            return {index: BackboneOutput(local[row], pooled[row]) for row, index in enumerate(indices)}

        # On a CPU a batch gains nothing, and its size would change how a photo's sums are rounded.
        is_cpu, batches = device.type == "cpu", defaultdict(list)
        for index, photo in enumerate(photos):
            batches[index if is_cpu else photo.shape].append(index)
        are_small = all(photo.numel() <= _MOST_VALUES_ON_EACH_CORE for photo in photos)
        parts = on_own_cores(read, [*batches.values()]) if is_cpu and are_small else map(read, batches.values())
        outputs = {index: output for part in parts for index, output in part.items()}
        return [outputs[index] for index in range(len(photos))]

    def regions(self, output: BackboneOutput) -> Tensor:
        """(regions, width), rounded to float16 as the cache rounds them, so that both give the same caption."""
        assert self.spec.grid is not None
        if self.spec.objects:
            regions = output.local[: self.spec.grid**2]
        else:  # on the CPU, because MPS pools only sizes that divide evenly
            regions = F.adaptive_avg_pool2d(output.local.cpu(), self.spec.grid).flatten(1).T
        return to_half(torch.cat([output.pooled[None].cpu(), regions.cpu()]) if self.spec.pooled else regions.cpu())

    def checked_regions(self, regions: Any) -> Tensor:
        """Regions from a user, rounded like any others."""
        regions = torch.as_tensor(regions)
        if regions.ndim != 2 or not len(regions) or regions.shape[1] != self.spec.width:
            raise ImageError(f"Expected regions of shape (regions, {self.spec.width}), got {tuple(regions.shape)}.")
        return to_half(regions)


def to_half(regions: Tensor) -> Tensor:
    limit = torch.finfo(torch.float16).max
    return regions.float().clamp(-limit, limit).half().contiguous()


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide progress bars for small files, and the report on the text tower that is skipped on purpose."""
    from transformers.utils import logging as transformers_logging

    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    # The switch for progress bars would hide those of downloads too.
    hook = transformers_logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        transformers_logging.set_tqdm_hook(hook)


@contextmanager
def naming_backbone(name: str) -> Iterator[None]:
    try:
        yield
    except NeighbourcapError:
        raise
    except ImportError as error:
        raise MissingExtraError(f"The backbone {name} needs another package. {str(error).strip()}") from error
    except SafetensorError as error:
        raise StorageError(f"The .safetensors file of the backbone {name} is damaged or cut off: {error}") from error
    except (OSError, ValueError) as error:
        raise SettingError(f"Couldn't load the backbone {name}: {error}") from error
