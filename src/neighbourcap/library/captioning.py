"""What `neighbourcap caption` does, for Python."""

import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..captioning.pipeline import CaptionPipeline, as_pipeline
from ..captioning.writers.addresses import check_typed
from ..errors import ImageError, SettingError
from ..memory.folder import why_read_only
from ..models.stored_files import STARTER, STARTER_FOLDER
from ..storage import digest_json
from .deciding import Writing
from .finished import Finished
from .inputs import AnyPaths, Input, check_paths, paths_of
from .job import Counts, Job
from .library import Library, places_for
from .record import JobRecord, record_path
from .runs import Flags, Run, recall, recalled_flags, stored_flags
from .sink import Row
from .table import check_output
from .undoing import Change

logger = logging.getLogger(__name__)
_WRITING = ("keywords", "keywords_only", "prefix", "if_captioned")
# These belong to a machine or an account, and change no caption.
_NOT_REMEMBERED = (
    *("device", "device_map", "token", "cache_dir", "local_files_only", "force_download", "proxies"),
    *("model_kwargs", "trust_remote_code", "timeout", "lazy"),
)


def caption_photos(
    paths: AnyPaths,
    model: Any = None,
    *,
    sidecar: str | None = None,
    embed: bool = False,
    keywords: bool = False,
    keywords_only: bool = False,
    prefix: str | None = None,
    if_captioned: str | None = None,
    renew: bool = False,
    dry_run: bool = False,
    output: str | os.PathLike[str] | None = None,
    strict: bool = False,
    batch_size: int = 16,
    on_rows: Callable[[Sequence[Row]], None] | None = None,
    on_changes: Callable[[Sequence[Change]], None] | None = None,
    _finished: Finished | None = None,  # the command's, which asks it before this module is imported
    **options: Any,
) -> Counts:
    """Caption photos into sidecars, into their own metadata or into a table. A second call does only what is new.

    Args:
        paths: Photos, or folders of them.
        model: A pipeline, or whatever `pipeline` takes. The default is the starter.
        sidecar: "xmp", "txt" or "caption", for such a file beside each photo.
        embed: Write into the photos' own metadata.
        keywords: Write keywords too, with the taught names first.
        keywords_only: Write those and no caption, also where a person has described the photo.
        prefix: Text to put before each caption.
        if_captioned: "skip" (the default), "append" or "replace", for where a person has written a caption.
        renew: Bring all that we wrote and nobody has edited up to date. What you don't give is as in the last run.
        dry_run: Change no file.
        output: A .csv, .jsonl or COCO results .json file.
        strict: Raise at the first photo that can't be read or written, instead of skipping it.
        batch_size: How many photos are captioned at once.
        on_rows: Gets each stored batch: a `path`, a `caption`, its `names`, `chances` and `familiarity` for each photo.
        on_changes: Gets what each photo's files get and lose. A dry run prints that by default.
        options: Options of `pipeline`, such as `memory`, `prompt`, `language` or `careful_model`.

    Returns:
        How many photos were `captioned`, were `already_done` and were `skipped`.
    """
    if isinstance(model, CaptionPipeline) and options:
        raise SettingError(f"The pipeline is made already, so give {', '.join(options)} to `pipeline`.")
    roots, places, table = paths_of(paths), places_for(sidecar, embed), Path(output) if output else None
    check_paths(roots)
    if table:
        check_output(table)
    if keywords_only and (table or prefix or if_captioned not in (None, "skip")):
        raise SettingError(
            "--keywords_only writes no caption, so it can't go with --output, --prefix or --if_captioned."
        )
    writing = {"keywords": keywords or None, "keywords_only": keywords_only or None, "prefix": prefix}
    given = {**writing, "if_captioned": if_captioned, "model": model, **options}
    given = {name: value for name, value in given.items() if value is not None}
    job = Job(
        roots, output=table, renew=renew, batch_size=batch_size, strict=strict, on_rows=on_rows, finished=_finished
    )
    runs, total = _runs(roots, places, table, given) if renew else [Run(places, {}, set())], Counts()
    runs = [run._replace(flags=_trusted(run.flags)) for run in runs]
    for run in runs:
        if earlier := " ".join(filter(None, map(_as_flag, run.flags.items()))):
            logger.info("As before: %s", earlier)
        flags = run.flags | given
        rules = Writing(
            **{name: flags[name] for name in _WRITING if name in flags},
            keeps_prefixes=prefix is None,
            renew=renew,
            renews_captions=renew and not keywords_only,
        )
        report = on_changes or (print if dry_run else None)
        with Library(roots, run.places, rules, strict=strict, dry_run=dry_run, on_changes=report) as library:
            library.only_marked |= run.only_marked
            own = replace(job, sinks=[library] * (run.places != ()), folders=run.folders if len(runs) > 1 else None)
            counts = _carry_out(own, library, flags)
        total.captioned += counts.captioned - len(library.failed)
        total.already_done += counts.already_done
        total.skipped += counts.skipped + len(library.failed)
    return total


def _trusted(recalled: Flags) -> Flags:
    """Whoever can write to a folder of photos can write its record. So that sends no photo away, and runs no code."""
    for name in ("model", "careful_model"):
        for model in recalled[name] if isinstance(recalled.get(name), list) else [recalled.get(name)]:
            check_typed(model, name)
    return {name: value for name, value in recalled.items() if name not in _NOT_REMEMBERED and _is_plain(value)}


def _carry_out(job: Job, library: Library, flags: Flags) -> Counts:
    if job.finished:
        job.finished.watch(flags)
    pipe = as_pipeline(**{"lazy": job.renew} | {name: value for name, value in flags.items() if name not in _WRITING})
    rules, remembered, has_keywords = library.writing, flags_to_remember(flags, pipe), "keywords" in pipe.reports
    table = Path(job.output) if job.output else None
    source, language = digest_json(pipe.fingerprints())[:16], pipe.settings().language
    library.writing = replace(rules, source=source, was_taught="memory" in remembered, language=language)
    library.flags, library.vocabulary = remembered, None if "memory" in remembered else _vocabulary(pipe)
    if (rules.keywords or rules.keywords_only) and not has_keywords:
        logger.warning("This model finds no keywords, so only taught names are written as such.")
    with _copy_of(table) if table and library.dry_run else nullcontext(table) as written:
        job = replace(
            job,
            output=written,
            columns=["evidence", *["names"] * pipe.reader.has_names, *["keywords"] * (rules.keywords and has_keywords)],
            flags=stored_flags(remembered, table.parent) if table else {},
            lead=rules.lead,
            on_rows=partial(_pass_on, library, job.on_rows),
        )
        counts = job.run(pipe)
    if job.finished:
        library.look_anew()
        photos, skipped = counts.captioned + counts.already_done, counts.skipped + len(library.failed)
        job.finished.settle(photos, skipped, partial(job.left_to_do, pipe))
    return counts


@contextmanager
def _copy_of(table: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        for file in filter(Path.exists, (table, record_path(table))):
            shutil.copyfile(file, Path(folder, file.name))
        yield Path(folder, table.name)


def _pass_on(library: Library, on_rows: Callable[[Sequence[Row]], None] | None, rows: Sequence[Row]) -> None:
    rows = library.written(rows)
    if on_rows:
        on_rows(rows)


def _vocabulary(pipe: CaptionPipeline) -> set[str]:
    """The words that the model can write without a memory of the user's.

    They tell the names in captions of format 1. Only our own models wrote those, so the starter's serve any other.
    """
    words = pipe.writer.vocabulary() or json.loads((STARTER_FOLDER / "tokenizer.json").read_bytes())["model"]["vocab"]
    names = [name.text for name in pipe.reader.memory.names] if pipe.reader.has_names else []
    return set(re.findall(r"[^\W\d]+", " ".join([*words, *names]).replace("Ġ", " ").lower()))


def _runs(roots: Sequence[Path], places: tuple[str, ...], table: Path | None, given: Flags) -> list[Run]:
    """A renewal's, with the flags that weren't given again."""
    if isinstance(given.get("model"), CaptionPipeline):
        given = given | {"memory": None}
    if places:  # naming them again asks for captions, unless this is given too
        given = given | {"keywords_only": None}
    record = JobRecord.read(table) if table else None
    of_table = recalled_flags(dict(record.flags), table.parent, given) if table and record else {}
    if table and not places:
        return [Run((), of_table, set())]
    runs = [run._replace(flags=of_table | run.flags) for run in recall(roots, places, given)]
    if not (runs := [run for run in runs if run.places or _has_marks(roots, run)]):
        raise SettingError("Found nothing that neighbourcap wrote here. --renew needs --sidecar, --embed or --output.")
    return runs


def _has_marks(roots: Sequence[Path], run: Run) -> bool:
    def is_marked(item: Input) -> bool:
        with suppress(ImageError, SettingError):
            return bool(library.photo(item, with_picture=False).targets)
        return False

    with Library(roots, None, dry_run=True) as library:
        return any(is_marked(item) for item in library.inputs(lambda *_: None) if item.file.parent in run.folders)


def flags_to_remember(flags: Flags, pipe: CaptionPipeline) -> Flags:
    """What a later run needs to write as this one does. Replacing a person's words is never remembered."""
    model, memory = flags.get("model"), flags.get("memory")
    if isinstance(model, CaptionPipeline):
        flags = {name: value for name, value in flags.items() if name in _WRITING}
        flags |= pipe.options
    kept = {name: value for name, value in flags.items() if name not in (*_NOT_REMEMBERED, "model", "memory")}
    kept = {
        name: list(value) if isinstance(value, tuple) else value for name, value in kept.items() if _is_plain(value)
    }
    kept |= pipe.writer.remembered
    if kept.get("careful_model"):
        kept["careful_model"] = _name_of(kept["careful_model"])
    kept["keywords_only"] = bool(kept.get("keywords_only"))
    if kept.get("if_captioned") == "replace":
        kept["if_captioned"] = "skip"
    given = list(model) if isinstance(model, list | tuple) else [model]
    names = given if all(isinstance(each, str | os.PathLike) for each in given) else pipe.writer.sources
    if model is not None and all(names):
        kept["model"] = list(map(_name_of, names))
    folder = pipe.reader.memory.folder if pipe.reader.memory is not None else None
    is_own = folder is None or any(folder.is_relative_to(Path(name).resolve()) for name in names if name)
    if isinstance(memory, str | os.PathLike):
        kept["memory"] = _name_of(memory)
    elif folder and (memory is not None or not (is_own or why_read_only(folder))):
        kept["memory"] = _name_of(folder)
    return kept


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, list | tuple) else isinstance(value, str | int | float)


def _name_of(name: Any) -> str:
    folder = Path(name).resolve()
    return STARTER if folder == STARTER_FOLDER else str(folder if folder.is_dir() else name)


def _as_flag(flag: tuple[str, Any]) -> str:
    name, value = flag
    if isinstance(value, bool) and name in _WRITING:
        return f"--{name}" * value
    return f"--{name} {','.join(map(str, value)) if isinstance(value, list) else value}"
