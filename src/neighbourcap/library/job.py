"""The job behind `neighbourcap caption`: any number of files, a batch at a time, into sinks."""

import logging
import os
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

from tqdm import tqdm

from ..captioning.pipeline import CaptionPipeline
from ..errors import DataError, ImageError, SettingError
from ..photos.cache.feature_cache import CacheDir
from ..photos.raw_pairs import RawPairs
from .drive_watch import DriveWatch
from .features import PhotoFeatures
from .formats import COLUMNS, EVIDENCE_COLUMNS
from .inputs import Input, OnUnreadable, check_paths, count_photos, find_inputs, place_of, prepared
from .seen import Seen
from .sharding import Crew, Results, launched_processes
from .sink import Row, Sink
from .table import open_table
from .workers import captioned_batches

logger = logging.getLogger(__name__)


class Captioner(Protocol):
    """What the job needs of a pipeline. Only a `CaptionPipeline` is served by the feature cache and read ahead."""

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


def caption_files(
    captioner: Captioner,
    paths: Sequence[str | os.PathLike[str]],
    *,
    output: str | os.PathLike[str] | None = None,
    flags: Mapping[str, Any] | None = None,
    sinks: Sequence[Sink] = (),
    folders: Collection[Path] | None = None,
    batch_size: int = 16,
    strict: bool = False,
    renew: bool = False,
    with_evidence: bool = False,
    with_names: bool = False,
    with_keywords: bool = False,
    on_rows: Callable[[Sequence[Row]], None] | None = None,
    cache_dir: CacheDir = None,
) -> Counts:
    """Caption what `output` or one of `sinks` lacks. Each batch of rows goes to them, and then to `on_rows`.

    `renew` also captions again the rows of `output` that another model, memory or setting wrote and nobody edited.
    `output` remembers `flags`. With `folders`, only the inputs directly in those are taken.
    `with_evidence`, `with_names` and `with_keywords` add columns, for a captioner that returns those.
    Under `accelerate launch` every process must make this call. The main one gets all the rows and the counts.
    """
    if batch_size < 1:
        raise SettingError(f"The batch size must be at least 1, not {batch_size}.")
    roots, processes = [Path(path) for path in paths], launched_processes(captioner)
    with ExitStack() as stack:
        features = None
        if isinstance(captioner, CaptionPipeline):
            features = stack.enter_context(closing(PhotoFeatures(captioner, cache_dir)))
        caption = partial(_captioned, captioner, features, batch_size)
        crew = Crew(processes, caption, batch_size)
        if not processes.is_main:
            crew.help()
            return Counts()
        stack.callback(crew.dismiss)
        check_paths(roots)
        if output:
            columns = (
                COLUMNS + EVIDENCE_COLUMNS * with_evidence + ("names",) * with_names + ("keywords",) * with_keywords
            )
            table = open_table(
                Path(output), captioner.fingerprints(), columns, renew, features.known if features else None, flags
            )
            sinks = [stack.enter_context(table), *sinks]
        job = _Job(roots, folders, sinks, strict)
        items = stack.enter_context(closing(job.pending(captioner.takes_photos)))
        batches = crew.rounds(items, job.unreadable) if processes.count > 1 else caption(items, job.unreadable)
        for results in filter(None, stack.enter_context(closing(batches))):
            job.store(results)
            if on_rows:
                on_rows([row for _, row in results])
        job.drives.check_all()
    if job.counts == Counts() and folders is None:
        kind = "photos" if captioner.takes_photos else "region files (.tsv, .npz or .npy)"
        raise DataError(f"Found no {kind} in {', '.join(map(str, roots))}.")
    return job.counts


class _Job:
    """Finds what the sinks lack, counts what is bad or done, and stops when a drive is gone."""

    def __init__(
        self, roots: list[Path], folders: Collection[Path] | None, sinks: Sequence[Sink], strict: bool
    ) -> None:
        self._roots, self._folders, self._sinks, self._strict = roots, folders, sinks, strict
        self._lacking: dict[Input, list[bool]] = {}  # for each input that is under way, and each sink
        self._unread: deque[Input] = deque()
        self.counts, self.drives = Counts(), DriveWatch(roots)

    def pending(self, takes_photos: bool) -> Generator[Input]:
        find = partial(find_inputs, takes_photos=takes_photos, on_error=self.skip, pairs=RawPairs())
        items = (item for root in self._roots for item in find(root))
        items = (item for item in items if self._folders is None or item.file.parent in self._folders)
        total = count_photos(self._roots) if takes_photos else None  # counting region rows would read gigabytes twice
        bar = tqdm(items, total=total, desc="Captioning", unit="image", delay=2, leave=False, disable=None)
        with closing(Seen()) as seen, bar:
            for item in (item for item in bar if seen.add(place_of(item.path))):
                try:
                    lacking = [not sink.holds(item) for sink in self._sinks]
                except ImageError as error:
                    self.skip(item.file, error)
                    continue
                if lacking and not any(lacking):
                    self.counts.already_done += 1
                else:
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
        self.drives.note_failure(file, error.__cause__)
        if self._strict:
            raise error
        self.counts.skipped += 1
        with tqdm.external_write_mode():
            logger.warning("Skipped. %s", error)

    def store(self, results: Results) -> None:
        lacking = [self._lacking.pop(item) for item, _ in results]
        for at, sink in enumerate(self._sinks):
            sink.store([result for result, lacks in zip(results, lacking, strict=True) if lacks[at]])
        self.counts.captioned += len(results)
        if (last := results[-1][0]) in self._unread:
            while self._unread.popleft() != last:
                pass
            self.drives.note_success(last.file)


def _captioned(
    captioner: Captioner,
    features: PhotoFeatures | None,
    batch_size: int,
    items: Iterable[Input],
    on_error: OnUnreadable,
) -> Generator[Results]:
    images = features.read(items, on_error, batch_size) if features else _read_in_turn(captioner, items, on_error)
    batches = iter(lambda: list(islice(images, batch_size)), [])
    with closing(images), closing(captioned_batches(captioner, batches)) as captioned:
        for batch, results in captioned:
            yield [(item, _row(item, result[0])) for (item, _), result in zip(batch, results, strict=True)]


def _read_in_turn(captioner: Captioner, items: Iterable[Input], on_error: OnUnreadable) -> Generator[tuple[Input, Any]]:
    for item in items:
        try:
            yield item, prepared(captioner.prepare, item, item.read())
        except ImageError as error:
            on_error(item, error)


def _row(item: Input, result: Mapping[str, Any]) -> Row:
    caption = " ".join(result["generated_text"].splitlines())
    evidence = {name: result[name] for name in (*EVIDENCE_COLUMNS, "chances", "names", "keywords") if name in result}
    rounded = {name: round(value, 3) if isinstance(value, float) else value for name, value in evidence.items()}
    return {"path": item.path, "image_id": item.image_id, "caption": caption, **rounded}
