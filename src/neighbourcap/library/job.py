"""The job behind `neighbourcap caption`: any number of files, a batch at a time, into sinks."""

import logging
import os
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..captioning.cached_photos import CachedPhotos
from ..captioning.pipeline import CaptionPipeline
from ..errors import DataError, ImageError, SettingError
from ..photos.input import Input, OnUnreadable
from ..storage import digest_json
from .drive_watch import DriveWatch
from .finished import Finished
from .formats import COLUMNS, EVIDENCE_COLUMNS
from .inputs import check_paths, count_photos, each_input
from .sharding import Crew, Results, launched_processes
from .sink import Row, Sink
from .table import open_table
from .workers import captioned_batches

logger = logging.getLogger(__name__)


@dataclass
class Counts:
    captioned: int = 0
    already_done: int = 0
    skipped: int = 0


@dataclass(frozen=True)
class Job:
    """Captions what `output` or one of `sinks` lacks. Each batch of rows goes to them, and then to `on_rows`."""

    paths: Sequence[str | os.PathLike[str]]
    sinks: Sequence[Sink] = ()
    output: str | os.PathLike[str] | None = None
    columns: Sequence[str] = ()  # of `output`, beyond the caption: "evidence", "names" and "keywords"
    flags: Mapping[str, Any] = field(default_factory=dict)  # which `output` remembers
    renew: bool = False  # the rows of `output` that another model, memory or setting wrote and nobody edited
    folders: Collection[Path] | None = None  # only the inputs directly in these are taken
    lead: str = ""  # the prefix and its space
    batch_size: int = 16
    strict: bool = False
    on_rows: Callable[[Sequence[Row]], None] | None = None
    finished: Finished | None = None

    def run(self, pipe: CaptionPipeline) -> Counts:
        """Under `accelerate launch` every process must make this call. The main one gets all the rows and counts."""
        if self.batch_size < 1:
            raise SettingError(f"The batch size must be at least 1, not {self.batch_size}.")
        roots, processes, takes_photos = list(map(Path, self.paths)), launched_processes(pipe), pipe.reader.takes_photos
        with ExitStack() as stack:
            photos = stack.enter_context(closing(CachedPhotos(pipe.reader)))

            def caption(items: Iterable[Input], on_error: OnUnreadable) -> Generator[Results]:
                return self._rows(pipe, photos.read(items, on_error, self.batch_size))

            crew = Crew(processes, caption, self.batch_size)
            if not processes.is_main:
                crew.help()
                return Counts()
            stack.callback(crew.dismiss)
            check_paths(roots)
            sinks = [stack.enter_context(self._table(pipe, photos))] if self.output else []
            tally = _Tally(roots, self.folders, [*sinks, *self.sinks], self.strict, self.finished)
            items = stack.enter_context(closing(tally.pending(takes_photos)))
            batches = (crew.rounds if processes.count > 1 else caption)(items, tally.unreadable)
            for results in filter(None, stack.enter_context(closing(batches))):
                if (results := tally.store(results)) and self.on_rows:
                    self.on_rows([row for _, row in results])
            tally.drives.check_all()
        if tally.counts == Counts() and self.folders is None:
            kind = "photos" if takes_photos else "region files (.tsv, .npz or .npy)"
            raise DataError(f"Found no {kind} in {', '.join(map(str, roots))}.")
        return tally.counts

    def left_to_do(self, pipe: CaptionPipeline, among: Collection[str] | None) -> tuple[int, set[str]]:
        """How many inputs there are, and the real folders in which another run would have work or a failure."""
        count, left, real = 0, set[str](), lru_cache(maxsize=1)(os.path.realpath)
        with ExitStack() as stack:
            photos = stack.enter_context(closing(CachedPhotos(pipe.reader)))
            sinks = [stack.enter_context(self._table(pipe, photos))] if self.output else []
            roots = list(map(Path, self.paths))
            items = each_input(roots, lambda folder, _: left.add(real(folder)), pipe.reader.takes_photos)
            for item in tqdm(items, "Checking", unit="image", delay=2, leave=False, disable=None):
                if self.folders is None or item.file.parent in self.folders:
                    count, folder = count + 1, real(item.file.parent)
                    if (among is None or folder in among) and folder not in left:
                        left.add(folder)
                        with suppress(ImageError):
                            if all(sink.holds(item) for sink in (*sinks, *self.sinks)):
                                left.remove(folder)
        return count, left

    def _table(self, pipe: CaptionPipeline, photos: CachedPhotos) -> Any:
        fingerprints, columns = pipe.fingerprints(), list(COLUMNS)
        if self.lead:
            fingerprints["settings"] = digest_json([fingerprints["settings"], self.lead])
        for name in self.columns:
            columns += EVIDENCE_COLUMNS if name == "evidence" else [name]
        return open_table(Path(self.output or ""), fingerprints, columns, self.renew, photos.known, self.flags)

    def _rows(self, pipe: CaptionPipeline, images: Generator[Any]) -> Generator[Results]:
        # The full evidence takes a second pass through the decoder, and only a table keeps it.
        evidence = {"neighbours" if self.output and "evidence" in self.columns else "familiarity", "chances", "names"}
        # A file may hold keywords of ours from an earlier run, which go with its caption.
        settings = pipe.settings(prefix=self.lead) if self.lead else pipe.settings()
        settings = replace(
            settings, evidence=frozenset(evidence | {"writer", "failure"} | {"keywords"}.intersection(pipe.reports))
        )
        batches = iter(lambda: list(islice(images, self.batch_size)), [])
        with closing(images), closing(captioned_batches((pipe.reader, pipe.writer, settings), batches)) as captioned:
            for batch, results in captioned:
                yield [(item, _row(item, result[0])) for (item, _), result in zip(batch, results, strict=True)]


class _Tally:
    """Finds what the sinks lack, counts what is bad or done, and stops when a drive is gone."""

    def __init__(
        self,
        roots: list[Path],
        folders: Collection[Path] | None,
        sinks: Sequence[Sink],
        strict: bool,
        finished: Finished | None,
    ) -> None:
        self._finished = finished
        self._roots, self._folders, self._sinks, self._strict = roots, folders, sinks, strict
        self._lacking: dict[Input, list[bool]] = {}  # for each input that is under way, and each sink
        self._unread: deque[Input] = deque()
        self.counts, self.drives = Counts(), DriveWatch(roots)

    def pending(self, takes_photos: bool) -> Generator[Input]:
        items = each_input(self._roots, self.skip, takes_photos)
        items = (item for item in items if self._folders is None or item.file.parent in self._folders)
        total = count_photos(self._roots) if takes_photos else None  # counting region rows would read gigabytes twice
        with tqdm(items, total=total, desc="Captioning", unit="image", delay=2, leave=False, disable=None) as bar:
            for item in bar:
                if self._finished and self._finished.holds(item.file):
                    self.counts.already_done += 1
                    continue
                try:
                    lacking = [not sink.holds(item) for sink in self._sinks]
                except ImageError as error:
                    self.skip(item.file, error)
                    continue
                if lacking and not any(lacking):
                    self.counts.already_done += 1
                else:
                    self._doubt(item.file)
                    self._lacking[item] = lacking
                    self._unread.append(item)
                    yield item

    def unreadable(self, item: Input, error: ImageError) -> None:
        """Inputs are read in order, so those before it were read well."""
        while (earlier := self._unread.popleft()) != item:
            self.drives.note_success(earlier.file)
        del self._lacking[item]
        self.skip(item.file, error)

    def skip(self, file: Path, error: DataError) -> None:
        self._doubt(file)
        self.drives.note_failure(file, error.__cause__)
        if self._strict:
            raise error
        self.counts.skipped += 1
        with tqdm.external_write_mode():
            logger.warning("Skipped. %s", error)

    def _doubt(self, file: Path) -> None:
        if self._finished:
            self._finished.doubt(file)

    def store(self, results: Results) -> Results:
        """Those for which the writer had a caption."""
        last = results[-1][0]
        for item, row in results:
            if "failure" in row:
                del self._lacking[item]
                self.skip(item.file, ImageError(f"Couldn't caption {item.path}: {row['failure']}"))
        results = [(item, row) for item, row in results if "failure" not in row]
        lacking = [self._lacking.pop(item) for item, _ in results]
        for at, sink in enumerate(self._sinks):
            sink.store([result for result, lacks in zip(results, lacking, strict=True) if lacks[at]])
        self.counts.captioned += len(results)
        if last in self._unread:
            while self._unread.popleft() != last:
                pass
            self.drives.note_success(last.file)
        return results


def _row(item: Input, result: Mapping[str, Any]) -> Row:
    caption = " ".join(result["generated_text"].splitlines())
    kept = (*EVIDENCE_COLUMNS, "chances", "names", "keywords", "writer", "failure")
    evidence = {name: result[name] for name in kept if name in result}
    rounded = {name: round(value, 3) if isinstance(value, float) else value for name, value in evidence.items()}
    return {"path": item.path, "image_id": item.image_id, "caption": caption, **rounded}
