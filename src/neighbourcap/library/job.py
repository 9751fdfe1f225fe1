"""The job behind `neighbourcap caption`: any number of files, a batch at a time."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import DataError, SettingError
from .formats import COLUMNS, EVIDENCE_COLUMNS, Row
from .inputs import Input, check_paths
from .output import open_output
from .pending import Captioner, Counts, PendingInputs
from .seen import Seen


def caption_files(
    captioner: Captioner,
    paths: Sequence[str | os.PathLike[str]],
    *,
    output: str | os.PathLike[str] | None = None,
    batch_size: int = 16,
    strict: bool = False,
    with_evidence: bool = False,
    on_rows: Callable[[Sequence[Row]], None] | None = None,
) -> Counts:
    """Caption files and folders. Each batch of rows goes to `output`, which is continued, and then to `on_rows`.

    `with_evidence` is for a captioner that returns its neighbours.
    """
    if batch_size < 1:
        raise SettingError(f"The batch size must be at least 1, not {batch_size}.")
    roots = [Path(path) for path in paths]
    check_paths(roots)
    with ExitStack() as stack:
        columns = (*COLUMNS, *EVIDENCE_COLUMNS) if with_evidence else COLUMNS
        file = stack.enter_context(open_output(Path(output), captioner.fingerprints(), columns)) if output else None
        pending = PendingInputs(captioner, roots, file, stack.enter_context(closing(Seen())), strict)
        ready = stack.enter_context(closing(pending.ready_inputs()))
        while batch := list(islice(ready, batch_size)):
            results = captioner([prepared for _, prepared in batch])
            rows = [_row(item, result[0]) for (item, _), result in zip(batch, results, strict=True)]
            if file:
                file.append(rows)
            if on_rows:
                on_rows(rows)
            pending.counts.captioned += len(rows)
    if pending.counts == Counts():
        kind = "photos" if captioner.takes_photos else "region files (.tsv, .npz or .npy)"
        raise DataError(f"Found no {kind} in {', '.join(map(str, roots))}.")
    return pending.counts


def _row(item: Input, result: Mapping[str, Any]) -> Row:
    caption = " ".join(result["generated_text"].splitlines())
    evidence = {name: result[name] for name in EVIDENCE_COLUMNS if name in result}
    rounded = {name: round(value, 3) if isinstance(value, float) else value for name, value in evidence.items()}
    return {"path": item.path, "image_id": item.image_id, "caption": caption, **rounded}
