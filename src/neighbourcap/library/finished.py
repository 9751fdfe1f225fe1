"""Which folders a command has left with nothing to do, so that giving it again costs little more than listing them.

This is asked before torch is imported. It only saves work: a record that is missing or damaged leaves all to be done.
"""

import json
import logging
import os
import platform
import shutil
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..photos.cache.feature_cache import cache_root
from ..storage import atomic_path, digest_file, digest_json, unique_name
from .folder_stamps import Stamps, folder_stamps

FOLDER = "finished"
_PACKAGE = Path(__file__).parents[1]  # with the starter, and the rules that say what is to be done
_VARIABLES = ("NEIGHBOURCAP_", "CUDA_VISIBLE_DEVICES", "ACCELERATE_USE_CPU")
# What these say is about the library as a whole, and a run with nothing to do says it too.
_SAID_BY_A_CHECK = ("neighbourcap.library.inputs", "neighbourcap.library.table")
_NOTICES = (*_SAID_BY_A_CHECK, "neighbourcap.library.captioning", "neighbourcap.photos.folders")
_TABLE = "the table"  # among the folders' stamps
Check = Callable[[Collection[str] | None], tuple[int, set[str]]]


@dataclass
class _Record:
    tools: dict[str, str] = field(default_factory=dict)  # the stamps of the package, the models and the memories
    folders: Stamps = field(default_factory=dict)  # those with nothing to do
    photos: int = 0  # how many there are, if that is all folders
    notices: list[tuple[str, int, str]] = field(default_factory=list)


class Finished:
    """`request` is all that was asked for. With `by_folder`, no photo's result depends on another folder, and single
    folders count as finished. `depends_on_model` says that another model would mean other work or other messages.
    """

    def __init__(
        self,
        request: Mapping[str, Any],
        roots: Sequence[Path],
        table: Path | None,
        by_folder: bool,
        depends_on_model: bool,
    ) -> None:
        variables = {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)}
        machine = [platform.node(), sys.prefix, version("torch"), shutil.which("exiftool"), variables]
        self._file = cache_root() / FOLDER / f"{digest_json([request, Path.cwd(), machine])}.json"
        self._roots, self._table, self._depends_on_model = roots, table, depends_on_model
        self._real = lru_cache(maxsize=16)(os.path.realpath)
        self._before, self._doubted = self._stamps(), set[str]()
        self._old, self._new = self._read(), _Record({str(_PACKAGE): _tool_stamp(str(_PACKAGE))})
        self._is_whole, self._can_be_kept, self._is_checking, self._checks = True, True, False, 0
        if any(_tool_stamp(name) != stamp for name, stamp in self._old.tools.items()):
            self._old = _Record()
        unchanged = {folder for folder, stamp in self._old.folders.items() if self._before.get(folder) == stamp}
        self._unchanged = unchanged if by_folder else set()

    def photos_if_all_are(self) -> int:
        """How many photos there are if nothing is to be done, and otherwise 0."""
        if not self._old.photos or self._old.folders != self._before:
            return 0
        for name, level, message in self._old.notices:
            logging.getLogger(name).log(level, "%s", message)
        return self._old.photos

    def holds(self, file: Path) -> bool:
        return bool(self._unchanged) and self._real(file.parent) in self._unchanged

    def doubt(self, file: Path) -> None:
        """Its folder had work or a failure."""
        self._doubted.add(self._real(file.parent))

    def watch(self, flags: Mapping[str, Any]) -> None:
        """The models and memories, before they are loaded. One that is no folder here can change unseen."""
        given = (flags[name] for name in flags if name.endswith(("model", "memory")))
        for name in (os.fspath(each) for one in given for each in (one if isinstance(one, list) else [one])):
            self._new.tools.setdefault(name, _tool_stamp(name))
            self._can_be_kept &= name == "starter" or Path(name).is_dir() or not self._depends_on_model

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Around the whole command. A record is stored only if that ends well."""

        def note(record: logging.LogRecord) -> bool:
            self._new.notices.append((record.name, record.levelno, record.getMessage()))
            return not self._is_checking

        for name in _NOTICES:
            logging.getLogger(name).addFilter(note)
        try:
            yield
        finally:
            for name in _NOTICES:
                logging.getLogger(name).removeFilter(note)
        if self._can_be_kept and self._checks:
            self._new.photos *= self._is_whole
            self._write()

    def settle(self, photos: int, skipped: int, check: Check) -> None:
        """After a job. Its own writes can't be told from anyone else's meanwhile, so what changed is looked at again.

        `check` takes real folders, or None for all. It gives the count of all photos, and the folders with work left.
        """
        after, left, self._unchanged = self._stamps(), set[str](), set()
        changed = {name for name in {*after, *self._before} if after.get(name) != self._before.get(name)}
        if (doubted := self._doubted | changed) and self._can_be_kept:
            photos, left = self._checked(check, None if self._table else doubted)
            if self._table and (tidied := self._stamps()) != after:  # opening a table puts its record in order
                after, (photos, left) = tidied, self._checked(check, None)
        # A renewal is several jobs where folders differ in their flags, and one may undo what another has checked.
        self._is_whole &= not (left or skipped) and (not self._checks or after == self._new.folders)
        self._new.folders = {folder: stamp for folder, stamp in after.items() if folder not in left}
        self._new.photos, self._checks = self._new.photos + photos, self._checks + 1

    def _checked(self, check: Check, folders: Collection[str] | None) -> tuple[int, set[str]]:
        """It says nothing, as the job has. What it would say replaces that in the record."""
        self._new.notices = [notice for notice in self._new.notices if notice[0] not in _SAID_BY_A_CHECK]
        self._is_checking = True
        try:
            return check(folders)
        finally:
            self._is_checking = False

    def _stamps(self) -> Stamps:
        if not (table := self._table):
            return folder_stamps(self._roots)
        # Merely opening a table touches its files, so these count by their content.
        files = [table, table.with_name(f"{table.name}.job"), table.with_name(f".{table.name}.lock")]
        stamps = folder_stamps(self._roots, set(map(os.path.realpath, files)))
        try:
            return stamps | {_TABLE: " ".join(map(digest_file, filter(Path.is_file, files[:2])))}
        except OSError:
            return stamps | {_TABLE: unique_name()}

    def _read(self) -> _Record:
        with suppress(OSError, ValueError, TypeError, RecursionError):
            digest, content = json.loads(self._file.read_bytes())
            if digest == digest_json([self._file.name, content]):
                return _Record(**content)
        return _Record()

    def _write(self) -> None:
        content = asdict(self._new)
        with suppress(OSError), atomic_path(self._file) as partial:
            partial.touch(0o600)  # it lists people's folders
            partial.write_text(json.dumps([digest_json([self._file.name, content]), content]))


def _tool_stamp(name: str) -> str:
    stamps = folder_stamps([Path(name)]) if Path(name).is_dir() else {}
    return digest_json({folder: stamp for folder, stamp in stamps.items() if not folder.endswith("__pycache__")})
