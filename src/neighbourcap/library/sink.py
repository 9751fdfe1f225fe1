"""What a place for results must offer. Each kind of place is one file in this package.

`Job(paths, sinks=[MySink()]).run(pipeline())`, from job.py, runs one. `caption_photos` in captioning.py chooses the
command's.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ..photos.input import Input

Row = Mapping[str, Any]  # `path`, `image_id`, `caption`, `names`, `keywords`, `confidence` and `chances`


class Sink(Protocol):
    def holds(self, item: Input) -> bool:
        """Whether its result is there already. Asked once per input; an `ImageError` skips one that can't go in."""

    def store(self, results: Sequence[tuple[Input, Row]]) -> None:
        """Keep one batch's results for the inputs that it didn't hold, so that a kill afterwards loses none."""
