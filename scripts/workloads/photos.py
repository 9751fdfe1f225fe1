"""From a folder of new JPEG files to captions, against the backbone alone."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoConfig

import neighbourcap
from neighbourcap.photos.downloads import weights_source
from neighbourcap.photos.extractor import quiet_transformers
from neighbourcap.photos.families import family_of

from .smolvlm import smolvlm
from .updown import Work

BATCH = 32
SMALL, LARGE = (500, 375), (4000, 3000)
_GRAIN = 4  # a sensor's noise, without which an enlarged photo would be a small file and quick to decode


def write_jpegs(source: Path | None, size: tuple[int, int], folder: Path) -> Path:
    """The first photos of `source`, or else blurred noise."""
    rng = np.random.default_rng(0)
    noise = rng.integers(256, size=(BATCH, 12, 16, 3), dtype=np.uint8)
    photos = [*map(Image.open, sorted(source.rglob("*.jpg"))[:BATCH])] if source else [*map(Image.fromarray, noise)]
    if len(photos) < BATCH:
        raise SystemExit(f"{source} has fewer than {BATCH} .jpg files.")
    folder.mkdir()
    grain = rng.normal(0, _GRAIN, (*size[::-1], 1)).round().astype(np.int16)
    for number, photo in enumerate(photos):
        pixels = np.asarray(photo.convert("RGB").resize(size, Image.Resampling.BICUBIC)) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.jpg", quality=92)
    return folder


def contenders(small: Path, large: Path | None, folder: Path, with_smolvlm: bool) -> dict[str, tuple[Work, int]]:
    """Each with the number of its photos. The slow ones get fewer, so that all take about as long."""
    pipe, files = neighbourcap.pipeline(device="cpu"), sorted(small.iterdir())

    def job(photos: Path) -> tuple[Work, int]:
        """With an empty feature cache each time."""

        def work() -> object:
            os.environ["NEIGHBOURCAP_CACHE"] = tempfile.mkdtemp(dir=folder)
            return neighbourcap.caption_photos(photos, pipe)

        return work, BATCH

    works = {"ours": job(small), "backbone": (_backbone_alone(pipe.model.extractor, files[:8]), 8)}
    if large:
        works["ours_12_megapixels"] = job(large)
    if with_smolvlm:
        caption, _ = smolvlm()
        works["smolvlm"] = lambda: caption(list(map(str, files[:4]))), 4
    return works


def _backbone_alone(extractor: Any, photos: list[Path]) -> Work:
    """As transformers runs it, on pixels that are ready."""
    name, revision = extractor.spec.backbone, extractor.spec.revision
    weights = weights_source(name, {"revision": revision})
    with quiet_transformers():
        config = AutoConfig.from_pretrained(name, revision=revision)
        backbone = family_of(config.model_type).load(weights, config, revision=revision, dtype=torch.float32).eval()
    pixels = torch.stack([extractor.pixels(photo) for photo in photos])
    return torch.no_grad()(lambda: backbone(pixel_values=pixels))
