"""The job behind `neighbourcap caption`: any number of files, a batch at a time, into sinks."""

import logging
import os
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tqdm import tqdm

from ..errors import DataError, ImageError, SettingError
from .drive_watch import DriveWatch
from .formats import COLUMNS, EVIDENCE_COLUMNS
from .inputs import Input, check_paths, count_photos, find_inputs, place_of
from .seen import Seen
from .sink import Row, Sink
from .table import open_table

logger = logging.getLogger(__name__)


class Captioner(Protocol):
    """What the job needs of a pipeline."""

    @property
    def takes_photos(self) -> bool: ...
    def prepare(self, photo_or_regions: Any, /) -> Any: ...
    def fingerprints(self) -> Mapping[str, str]: ...
    def __call__(self, inputs: list[Any], /) -> Any: ...


@dataclass
class Counts:
    captioned: int = 0
    already_done: int = 0
    skipped: int = 0


class _Pending(NamedTuple):
    item: Input
    prepared: Any
    lacking: list[bool]  # for each sink


def caption_files(
    captioner: Captioner,
    paths: Sequence[str | os.PathLike[str]],
    *,
    output: str | os.PathLike[str] | None = None,
    sinks: Sequence[Sink] = (),
    batch_size: int = 16,
    strict: bool = False,
    with_evidence: bool = False,
    with_names: bool = False,
    on_rows: Callable[[Sequence[Row]], None] | None = None,
) -> Counts:
    """Caption what `output` or one of `sinks` lacks. Each batch of rows goes to them, and then to `on_rows`.

    `with_evidence` is for a captioner that returns its neighbours, and `with_names` for one that returns names.
    """
    if batch_size < 1:
        raise SettingError(f"The batch size must be at least 1, not {batch_size}.")
    roots, counts = [Path(path) for path in paths], Counts()
    check_paths(roots)
    with ExitStack() as stack:
        if output:
            columns = COLUMNS + EVIDENCE_COLUMNS * with_evidence + ("names",) * with_names
            sinks = [stack.enter_context(open_table(Path(output), captioner.fingerprints(), columns)), *sinks]
        pending = stack.enter_context(closing(_pending(captioner, roots, sinks, counts, strict)))
        while batch := list(islice(pending, batch_size)):
            results = captioner([each.prepared for each in batch])
            rows = [_row(each.item, result[0]) for each, result in zip(batch, results, strict=True)]
            for at, sink in enumerate(sinks):
                sink.store([(each.item, row) for each, row in zip(batch, rows, strict=True) if each.lacking[at]])
            if on_rows:
                on_rows(rows)
            counts.captioned += len(rows)
    if counts == Counts():
        kind = "photos" if captioner.takes_photos else "region files (.tsv, .npz or .npy)"
        raise DataError(f"Found no {kind} in {', '.join(map(str, roots))}.")
    return counts


def _pending(
    captioner: Captioner, roots: list[Path], sinks: Sequence[Sink], counts: Counts, strict: bool
) -> Generator[_Pending]:
    """Reads and prepares one input at a time, counts what is bad or done, and stops when a drive is gone."""
    drives, takes_photos = DriveWatch(roots), captioner.takes_photos

    def skip(file: Path, error: DataError) -> None:
        drives.note_failure(file, error.__cause__)
        if strict:
            raise error
        counts.skipped += 1
        with tqdm.external_write_mode():
            logger.warning("Skipped. %s", error)

    items = (item for root in roots for item in find_inputs(root, takes_photos=takes_photos, on_error=skip))
    total = count_photos(roots) if takes_photos else None  # counting region files' rows would read gigabytes twice
    bar = tqdm(items, total=total, desc="Captioning", unit="image", delay=2, leave=False, disable=None)
    with closing(Seen()) as seen, bar:
        for item in (item for item in bar if seen.add(place_of(item.path))):
            try:
                lacking = [not sink.holds(item) for sink in sinks]
                if sinks and not any(lacking):
                    counts.already_done += 1
                else:
                    yield _Pending(item, _prepared(captioner, item, drives), lacking)
            except ImageError as error:
                skip(item.file, error)
    drives.check_all()


def _prepared(captioner: Captioner, item: Input, drives: DriveWatch) -> Any:
    content = item.read()
    drives.note_success(item.file)
    try:
        return captioner.prepare(content)
    except (ImageError, SettingError) as error:
        raise type(error)(f"Couldn't caption {item.path}: {error}") from None


def _row(item: Input, result: Mapping[str, Any]) -> Row:
    caption = " ".join(result["generated_text"].splitlines())
    evidence = {name: result[name] for name in (*EVIDENCE_COLUMNS, "names") if name in result}
    rounded = {name: round(value, 3) if isinstance(value, float) else value for name, value in evidence.items()}
    return {"path": item.path, "image_id": item.image_id, "caption": caption, **rounded}
