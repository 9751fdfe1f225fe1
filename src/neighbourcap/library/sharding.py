"""Sharing a job's photos among the processes of `accelerate launch`.

The main process alone decides what is to be done and stores the results. So nothing is done twice, a job can go on
with any number of processes, and the others need to reach nothing but the photos.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from ..data.processes import Processes
from ..errors import ImageError, NeighbourcapError
from ..photos.input import Input, OnUnreadable
from .sink import Row

Results = list[tuple[Input, Row]]
Caption = Callable[[Iterable[Input], OnUnreadable], Iterable[Results]]
_BATCHES_IN_A_ROUND = 4  # for each process; all wait for the slowest at the end of a round


class _Report(NamedTuple):
    results: Results
    skipped: list[tuple[Input, ImageError, int | None]]  # with the system's error number, as a cause doesn't travel
    refusal: NeighbourcapError | None = None


def launched_processes(pipe: Any) -> Processes:
    """Also moves a pipeline that is on a GPU to this process's own."""
    processes = Processes.launched(pipe.writer.model)
    if processes.count > 1 and pipe.device.type == processes.device.type == "cuda":
        pipe.device = pipe.reader.device = processes.device
        if pipe.writer.model is not None:
            pipe.writer.model.to(processes.device)
    return processes


class Crew:
    """The main process gives `rounds` and must `dismiss` the others, which `help` until then."""

    def __init__(self, processes: Processes, caption: Caption, batch_size: int) -> None:
        self._processes, self._caption = processes, caption
        self._round_size = _BATCHES_IN_A_ROUND * batch_size * processes.count
        self._are_waiting = True

    def rounds(self, items: Iterator[Input], on_error: OnUnreadable) -> Generator[Results]:
        """The results, in the order of `items`."""
        while planned := list(islice(items, self._round_size)):
            self._are_waiting = False
            reports = self._work(self._processes.gather(planned)[0])
            self._are_waiting = True
            order = {item: at for at, item in enumerate(planned)}
            skipped = (each for report in reports for each in report.skipped)
            for item, error, number in sorted(skipped, key=lambda each: order[each[0]]):
                error.__cause__ = OSError(number, "") if number else None
                on_error(item, error)
            yield sorted((each for report in reports for each in report.results), key=lambda each: order[each[0]])
            for report in reports:
                if report.refusal:
                    raise report.refusal

    def help(self) -> None:
        while planned := self._processes.gather(None)[0]:
            self._work(planned)

    def dismiss(self) -> None:
        if self._are_waiting:  # or else a process has died amid a round, and the launcher ends the rest
            self._processes.gather(None)

    def _work(self, planned: list[Input]) -> list[_Report]:
        report = _Report([], [])

        def skip(item: Input, error: ImageError) -> None:
            report.skipped.append((item, error, getattr(error.__cause__, "errno", None)))

        try:
            for results in self._caption(self._processes.share(planned), skip):
                report.results.extend(results)
        except NeighbourcapError as error:
            report = report._replace(refusal=error)
        return self._processes.gather(report)
