"""From JPEG files to captions, against the backbone alone and against BLIP-base's architecture."""

import io
import statistics
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoConfig, BlipConfig, BlipForConditionalGeneration, BlipImageProcessorPil

import neighbourcap
from neighbourcap.vision.downloads import weights_source
from neighbourcap.vision.families import family_of

from .updown import Work

BATCH = 16


def jpegs(folder: Path | None) -> list[bytes]:
    """The folder's first photos, or else blurred noise, at the size of Flickr8k's originals."""
    noise = np.random.default_rng(0).integers(256, size=(BATCH, 12, 16, 3), dtype=np.uint8)
    photos = [*map(Image.open, sorted(folder.glob("*.jpg"))[:BATCH])] if folder else [*map(Image.fromarray, noise)]
    if len(photos) < BATCH:
        raise SystemExit(f"{folder} has fewer than {BATCH} .jpg files.")
    files = [io.BytesIO() for _ in photos]
    for photo, file in zip(photos, files, strict=True):
        photo.convert("RGB").resize((500, 375), Image.Resampling.BICUBIC).save(file, "JPEG", quality=90)
    return [file.getvalue() for file in files]


def contenders(model: str, folder: Path | None) -> dict[str, Work]:
    photos, pipe = jpegs(folder), neighbourcap.pipeline(model, batch_size=BATCH, device="cpu")
    quick = neighbourcap.pipeline(model, batch_size=BATCH, device="cpu", backbone_precision="int8")
    captions = [result[0]["generated_text"] for result in pipe(photos)]
    tokens = round(statistics.mean(map(len, pipe.model.caption_encoder.tokens(captions)))) + 1
    return {
        "ours": lambda: pipe(photos),
        "ours_int8": lambda: quick(photos),
        "backbone_alone": _backbone_alone(pipe.model.extractor, photos),
        "blip_base": _blip(photos, tokens),
    }


def _backbone_alone(extractor: Any, photos: list[bytes]) -> Work:
    """As transformers runs it, on pixels that are ready."""
    name, revision = extractor.spec.backbone, extractor.spec.revision
    config = AutoConfig.from_pretrained(name, revision=revision)
    weights = weights_source(name, {"revision": revision})
    backbone = family_of(config.model_type).load(weights, config, revision=revision, dtype=torch.float32).eval()
    pixels = torch.stack([extractor.pixels(photo) for photo in photos])
    return torch.no_grad()(lambda: backbone(pixel_values=pixels))


def _blip(photos: list[bytes], tokens: int) -> Work:
    # Its default weights are so small that the CPU would crawl through subnormal numbers.
    vision = {"image_size": 384, "initializer_range": 0.02}
    config = BlipConfig(text_config={"num_attention_heads": 12}, vision_config=vision)
    blip, processor = BlipForConditionalGeneration(config).eval(), BlipImageProcessorPil()

    def caption() -> object:
        inputs = processor(images=[Image.open(io.BytesIO(photo)) for photo in photos], return_tensors="pt")
        return blip.generate(**inputs, num_beams=3, min_new_tokens=tokens, max_new_tokens=tokens)

    return caption
