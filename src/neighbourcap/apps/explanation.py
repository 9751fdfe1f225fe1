"""Captions with their evidence, as HTML that needs no other file."""

import base64
import io
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from ..captioning.pipeline import CaptionPipeline, as_pipeline
from ..errors import ImageError, SettingError
from ..memory.editing import entries_named
from ..memory.photo_paths import photo_of
from ..photos.feature_spec import FeatureSpec
from ..photos.images import read_image
from ..storage import write_text
from .showing import printable, small_jpeg
from .verdict import in_pieces, that_mattered, verdict_of

_PHOTO_SIDE, _THUMBNAIL_SIDE = 480, 160
_DARKEST, _CLEAR_FROM = 0.7, 0.85
_GENERATOR = '<meta name="generator" content="neighbourcap">'
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)


def explain(model: Any, photos: Any, output: str | os.PathLike[str], *, image_dir: str | Path | None = None) -> None:
    """Write one HTML page for a photo or a list of them. `model` may be a pipeline.

    Neighbours get thumbnails where their files are still in place, or in `image_dir`.
    """
    check_page_path(Path(output))
    pipe = as_pipeline(model)
    listed = photos if isinstance(photos, list | tuple) else [photos]
    write_page(Path(output), [section_of(pipe, photo, image_dir) for photo in listed])


def check_page_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise SettingError(f"The output must be a .html file, not {path}.")
    if path.exists() and _GENERATOR.encode() not in path.read_bytes()[:500]:
        raise SettingError(f"{path} exists and wasn't written by `explain`. Choose another output file.")


def write_page(path: Path, sections: Sequence[dict[str, Any]]) -> None:
    numbered = [section | {"number": number} for number, section in enumerate(sections, start=1)]
    write_text(path, _TEMPLATES.get_template("explanation.html").render(sections=numbered))


def render_evidence(section: dict[str, Any], with_header: bool) -> str:
    """One photo's evidence, to go inside another page. The header is the photo, its caption and the verdict."""
    return _TEMPLATES.get_template("evidence.html").render(section=section, with_header=with_header)


def section_of(
    pipe: CaptionPipeline,
    photo: Any,
    image_dir: str | Path | None = None,
    features: Any = None,
    only_in: Path | None = None,
) -> dict[str, Any]:
    """The pipeline's result for one photo, with the pictures that go with it.

    `features` spare the backbone. With `only_in`, no photo from outside that folder is shown.
    """
    reader, image = pipe.reader, read_image(photo, _PHOTO_SIDE)
    asked = {f"return_{name}": True for name in ("neighbours", "words", "places", "names", *pipe.reports)}
    result = pipe(features or photo, **asked)[0]
    for item in (*result["words"], *result.setdefault("attributes", [])):
        item |= _spotlight(item["attention"], [extractor.spec for extractor in reader.extractors])
    verdict = verdict_of(result)
    seen = [
        {"word": word, "note": _how_sure(chance, word in verdict.doubted), "is_doubted": word in verdict.doubted}
        | {"veil": _veil(result["places"][word]) if word in result["places"] else None}
        for word, chance in (result["chances"] or {}).items()
        if word in result["places"] or word in verdict.doubted
    ]
    names = [neighbour["image_id"] for neighbour in result["neighbours"]]
    entries = entries_named(reader.memory, names) if names else {}
    for neighbour in result["neighbours"]:
        entry = entries.get(neighbour["image_id"])
        file = photo_of(entry, image_dir) if entry else None
        neighbour["thumbnail"] = _thumbnail(file) if file and (not only_in or file.is_relative_to(only_in)) else None
        neighbour["lent"] = [word for word, source in result["copied_words"].items() if source == neighbour["image_id"]]
    return result | {
        "name": printable(Path(photo).name) if isinstance(photo, str | os.PathLike) else "Photo",
        "photo": _data_url(small_jpeg(image, _PHOTO_SIDE), "jpeg"),
        "aspect": image.width / image.height,
        "verdict": verdict,
        "pieces": in_pieces(result["generated_text"], verdict.doubted),
        "seen": seen,
        "mattered": that_mattered(result),
    }


def _how_sure(chance: float | None, is_doubted: bool) -> str:
    if chance is None:
        return "not checked"
    return "may be wrong" if is_doubted else "clearly seen" if chance >= _CLEAR_FROM else "probably there"


def _spotlight(attention: list[float] | None, specs: Sequence[FeatureSpec]) -> dict[str, Any]:
    """The veil for a word's attention, and the weight on the photo as a whole."""
    spec = next((spec for spec in specs if (spec.grid or 0) ** 2 + spec.pooled == len(attention or ())), None)
    if attention is None or spec is None or spec.objects or spec.grid is None:
        return {"veil": None, "whole": None}
    return {"veil": _veil(attention[spec.pooled :]), "whole": attention[0] if spec.pooled else None}


def _veil(weights: Sequence[float]) -> str:
    """It is clear over the cell of the grid whose weight is highest."""
    cells = np.reshape(weights, (math.isqrt(len(weights)), -1))
    cells = cells - cells.min()
    opacity = 255 * _DARKEST * (1 - cells / max(cells.max(), 1e-12))
    Image.fromarray(np.dstack([np.zeros_like(cells), opacity]).astype(np.uint8)).save(veil := io.BytesIO(), "PNG")
    return _data_url(veil.getvalue(), "png")


def _thumbnail(file: Path) -> str | None:
    try:
        return _data_url(small_jpeg(read_image(file, _THUMBNAIL_SIDE), _THUMBNAIL_SIDE), "jpeg")
    except ImageError:
        return None


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
