"""What `neighbourcap caption` does, for Python."""

import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import SettingError
from ..inference.pipeline import CaptionPipeline, pipeline
from ..storage import digest_json
from .job import Counts, caption_files
from .photo_texts import PhotoTexts
from .sink import Row

logger = logging.getLogger(__name__)
AnyPath = str | os.PathLike[str]


def caption_photos(
    paths: AnyPath | Sequence[AnyPath],
    model: Any = None,
    *,
    sidecar: str | None = None,
    embed: bool = False,
    keywords: bool = False,
    prefix: str = "",
    if_captioned: str = "skip",
    renew: bool = False,
    output: AnyPath | None = None,
    strict: bool = False,
    batch_size: int = 16,
    on_rows: Callable[[Sequence[Row]], None] | None = None,
    **options: Any,
) -> Counts:
    """Caption photos into sidecars, into their own metadata or into a table. A second call does only what is new.

    Args:
        paths: Photos, or folders of them.
        model: A pipeline, or whatever `pipeline` takes. The default is the starter.
        sidecar: "xmp", "txt" or "caption", for such a file beside each photo.
        embed: Write into the photos' own metadata.
        keywords: Write keywords too, with the taught names first.
        prefix: Text to put before each caption.
        if_captioned: "skip", "append" or "replace", for where a person has written a caption.
        renew: Write again the captions and keywords that we wrote and nobody has edited.
        output: A .csv, .jsonl or COCO results .json file.
        strict: Raise at the first photo that can't be read or written, instead of skipping it.
        batch_size: How many photos are captioned at once.
        on_rows: Gets each stored batch: a `path`, a `caption`, its `names` and its `familiarity` for each photo.
        options: Options of `pipeline`, such as `memory` or `num_beams`.

    Returns:
        How many photos were `captioned`, were `already_done` and were `skipped`.
    """
    if isinstance(model, CaptionPipeline) and options:
        raise SettingError(f"The pipeline is made already, so give {', '.join(options)} to `pipeline`.")
    with PhotoTexts(sidecar, embed, keywords, prefix, if_captioned, renew, strict) as texts:
        pipe = model if isinstance(model, CaptionPipeline) else pipeline(model, **options)
        captioner = _ForLibrary(pipe, texts.prefix, keywords, with_evidence=bool(output))
        if if_captioned == "replace":
            texts.source = digest_json(captioner.fingerprints())

        def report(rows: Sequence[Row]) -> None:
            if on_rows:
                on_rows([row for row in rows if row["path"] not in texts.failed])

        counts = caption_files(
            captioner,
            [paths] if isinstance(paths, str | os.PathLike) else paths,
            output=output,
            sinks=[texts] if sidecar or embed else [],
            batch_size=batch_size,
            strict=strict,
            renew=renew,
            with_evidence=True,
            with_names=pipe.has_names,
            with_keywords=captioner.gives_keywords,
            on_rows=report,
        )
    return Counts(counts.captioned - len(texts.failed), counts.already_done, counts.skipped + len(texts.failed))


class _ForLibrary(CaptionPipeline):
    """A view of the caller's pipeline, which gives the evidence and puts the prefix before each finished caption."""

    def __init__(self, pipe: CaptionPipeline, prefix: str, keywords: bool, with_evidence: bool) -> None:
        self.__dict__ = dict(vars(pipe))
        # The full evidence takes a second pass through the decoder, and only a table keeps it.
        self._prefix, self._evidence = prefix, "return_neighbours" if with_evidence else "return_familiarity"
        self.gives_keywords = keywords and "keywords" in pipe.model.reports
        if keywords and not self.gives_keywords:
            logger.warning("This model finds no keywords, so only taught names are written as such.")

    def __call__(self, inputs: Any, *_: Any, **__: Any) -> Any:
        reports = {self._evidence: True, "return_names": True, "return_keywords": self.gives_keywords}
        results = super().__call__(inputs, len(inputs), **reports)
        return [[first | {"generated_text": self._prefix + first["generated_text"]}] for first, *_ in results]

    def fingerprints(self) -> dict[str, str]:
        own = super().fingerprints()
        return own | {"settings": digest_json([own["settings"], self._prefix])} if self._prefix else own
