"""Captions with their evidence, as HTML that needs no other file."""

import base64
import io
import os
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from ..data.photo_paths import photo_of
from ..errors import ImageError, SettingError
from ..inference.evidence import UNFAMILIAR_BELOW
from ..inference.pipeline import CaptionPipeline, pipeline
from ..memory.editing import entries_named
from ..storage import write_text
from ..vision.feature_spec import FeatureSpec
from ..vision.images import read_image

_PHOTO_SIDE, _THUMBNAIL_SIDE = 480, 160
_DARKEST = 0.85
_GENERATOR = '<meta name="generator" content="neighbourcap">'


@cache
def _template() -> jinja2.Template:
    source = files(__package__).joinpath("explanation.html").read_text(encoding="utf-8")
    return jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined).from_string(source)


def explain(model: Any, photos: Any, output: str | os.PathLike[str], *, image_dir: str | Path | None = None) -> None:
    """Write one HTML page for a photo or a list of them. `model` may be a pipeline.

    Neighbours get thumbnails where their files are still in place, or in `image_dir`.
    """
    check_page_path(Path(output))
    pipe = model if isinstance(model, CaptionPipeline) else pipeline(model)
    listed = photos if isinstance(photos, list | tuple) else [photos]
    write_page(Path(output), [section_of(pipe, photo, image_dir) for photo in listed])


def check_page_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise SettingError(f"The output must be a .html file, not {path}.")
    if path.exists() and _GENERATOR.encode() not in path.read_bytes()[:500]:
        raise SettingError(f"{path} exists and wasn't written by `explain`. Choose another output file.")


def write_page(path: Path, sections: Sequence[dict[str, Any]]) -> None:
    # A file's name needn't be valid text.
    write_text(path, render(sections, whole_page=True).encode(errors="replace").decode())


def render(sections: Sequence[dict[str, Any]], whole_page: bool) -> str:
    return _template().render(sections=sections, whole_page=whole_page, unfamiliar_below=UNFAMILIAR_BELOW)


def section_of(pipe: CaptionPipeline, photo: Any, image_dir: str | Path | None = None) -> dict[str, Any]:
    """The pipeline's result for one photo, with the pictures that go with it."""
    model, image = pipe.model, read_image(photo)
    result = pipe(
        image, return_neighbours=True, return_words=True, **{f"return_{name}": True for name in model.reports}
    )[0]
    for item in (*result["words"], *result.setdefault("attributes", [])):
        item |= _spotlight(item["attention"], [extractor.spec for extractor in model.extractors])
    names = [neighbour["image_id"] for neighbour in result["neighbours"]]
    entries = entries_named(model.memory, names) if names else {}
    for neighbour in result["neighbours"]:
        entry = entries.get(neighbour["image_id"])
        neighbour["thumbnail"] = _thumbnail(photo_of(entry, image_dir)) if entry else None
    name = Path(photo).name if isinstance(photo, str | os.PathLike) else "Photo"
    return result | {"name": name, "photo": _jpeg(image, _PHOTO_SIDE), "aspect": image.width / image.height}


def _spotlight(attention: list[float] | None, specs: Sequence[FeatureSpec]) -> dict[str, Any]:
    """A veil that is clear where the weight is highest, and the weight on the photo as a whole."""
    spec = next((spec for spec in specs if (spec.grid or 0) ** 2 + spec.pooled == len(attention or ())), None)
    if attention is None or spec is None or spec.objects or spec.grid is None:
        return {"veil": None, "whole": None}
    cells = np.array(attention[spec.pooled :]).reshape(spec.grid, spec.grid)
    opacity = 255 * _DARKEST * (1 - cells / max(cells.max(), 1e-12))
    veil = Image.fromarray(np.dstack([np.zeros_like(cells), opacity]).astype(np.uint8))
    return {"veil": _data_url(veil, "PNG"), "whole": attention[0] if spec.pooled else None}


def _thumbnail(file: Path | None) -> str | None:
    try:
        return None if file is None else _jpeg(read_image(file), _THUMBNAIL_SIDE)
    except ImageError:
        return None


def _jpeg(image: Image.Image, side: int) -> str:
    small = image.copy()
    small.thumbnail((side, side))
    small.info.clear()  # comments and positions stay out of a page that may be passed on
    return _data_url(small, "JPEG")


def _data_url(image: Image.Image, kind: str) -> str:
    content = io.BytesIO()
    image.save(content, kind, quality=85)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(content.getvalue()).decode()}"
