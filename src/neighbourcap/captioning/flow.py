"""One photo's way, for the pipeline, the folder job, the review page, the server and evaluation alike."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from ..errors import ImageError
from ..models.images import PreparedImage
from .draft_cache import drafts_of
from .evidence import describe
from .people_stage import with_tagged
from .reader import Reader
from .settings import Settings
from .text_stage import finish, with_prefix
from .writers.base import Writer

Result = dict[str, Any]  # `generated_text`, and the evidence that was asked for


def caption(images: Sequence[PreparedImage], reader: Reader, writer: Writer, settings: Settings) -> list[list[Result]]:
    """For each image its captions, the best first.

    One that gets none raises `ImageError`, or has the cause as its `failure` if that evidence was asked for.
    """
    writer.check(settings)
    with reader.turn, torch.no_grad():
        readings = reader.read(images, settings)
        drafts = drafts_of(writer, [replace(each, names=()) for each in readings], settings)
        corrects = reader.is_on("neighbour_words", settings)
        captions = [
            [finish(draft.text, reading, settings, corrects and not rank) for rank, draft in enumerate(own)]
            for reading, own in zip(readings, drafts, strict=True)
        ]
        captions = [[with_tagged(each, r, settings) for each in own] for r, own in zip(readings, captions, strict=True)]
        evidence = describe(readings, drafts, captions, writer, settings)
    results = [[{"generated_text": with_prefix(c.text, settings)} | next(evidence) for c in own] for own in captions]
    for image, (draft, *_), (best, *_), (result, *_) in zip(images, drafts, captions, results, strict=True):
        if not best.unnamed and (draft.failure or draft.text):
            result["failure"] = draft.failure or "nothing is left of its caption without the banned words."
            if "failure" not in settings.evidence:
                name = image.photo if isinstance(image.photo, str | os.PathLike) else "the photo"
                raise ImageError(f"Couldn't caption {name}: {result['failure']}")
    return results
