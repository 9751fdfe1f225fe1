"""One photo's way, for the pipeline, the folder job, the review page, the server and evaluation alike."""

from collections.abc import Sequence
from typing import Any

import torch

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
    """For each image its captions, the best first."""
    with reader.turn, torch.no_grad():
        readings = reader.read(images, settings)
        drafts = drafts_of(writer, readings, settings)
        corrects = reader.is_on("neighbour_words", settings)
        captions = [
            [finish(draft.text, reading, settings, corrects and not rank) for rank, draft in enumerate(own)]
            for reading, own in zip(readings, drafts, strict=True)
        ]
        captions = [[with_tagged(each, r, settings) for each in own] for r, own in zip(readings, captions, strict=True)]
        evidence = describe(readings, drafts, captions, writer, settings)
    return [[{"generated_text": with_prefix(each.text, settings)} | next(evidence) for each in own] for own in captions]
