"""Processor time and peak memory of a first `caption --embed --keywords`, and of its undo, on copies of some photos.

    python scripts/benchmark_writing.py FOLDER --photos 100 1000

Each copy has a picture of its own and the JPEG's own metadata. The checks' time is measured within the run: that of
reading the copy back, comparing its parts and comparing its tags, in Python and in ExifTool.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import psutil
from PIL import Image

import neighbourcap
from neighbourcap.library import inside_photo, library


def processor_seconds() -> float:
    """With those of ExifTool, whether it still runs or has ended."""
    running = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return running + sum(os.times()[:4])


def measure(folder: Path, model: str | None) -> dict[str, Any]:
    """In a process of its own, with one writer, so that ExifTool's time can be told apart."""
    spent = {"_written": 0.0, "_run": 0.0}

    def timed(name: str) -> Callable[..., Any]:
        method = getattr(inside_photo.InsidePhoto, name)

        def call(*arguments: Any) -> Any:
            began = time.thread_time() + sum(sum(tool.cpu_times()[:2]) for tool in tools())
            try:
                return method(*arguments)
            finally:
                spent[name] += time.thread_time() + sum(sum(tool.cpu_times()[:2]) for tool in tools()) - began

        return call

    def tools() -> list[psutil.Process]:
        known[:] = known or psutil.Process().children()
        return known

    known: list[psutil.Process] = []
    library.WRITERS = 1
    for name in spent:
        setattr(inside_photo.InsidePhoto, name, timed(name))
    pipe = neighbourcap.pipeline(model)
    pipe(Image.new("RGB", (64, 64)))
    began = processor_seconds()
    counts = neighbourcap.caption_photos(folder, pipe, embed=True, keywords=True)
    run, checks = processor_seconds() - began, spent["_written"] - spent["_run"]
    known.clear()
    undone = neighbourcap.undo_captions(folder)
    return {
        "captioned": counts.captioned,
        "skipped": counts.skipped + undone.skipped,
        "seconds_without_loading": round(run, 1),
        "of_which_checks": round(checks, 1),
        "checks_add": f"{checks / (run - checks):.1%}",
        "seconds_to_undo": round(processor_seconds() - began - run, 1),
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def copy_photos(sources: list[Path], count: int, folder: Path) -> None:
    """Other values in a table of quantisation give other pixels."""
    for number, source in enumerate(islice(cycle(sources), count)):
        content = bytearray(source.read_bytes())
        with source.open("rb") as stream:
            Image.open(stream)
            table = content.rindex(b"\xff\xdb", 0, stream.tell())
        content[table + 66 : table + 68] = bytes(1 + each for each in divmod(number, 250))
        (target := folder / f"{number // 500}" / f"{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="of JPEG files, which aren't changed")
    parser.add_argument("--photos", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--is_the_copy", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--model")
    args = parser.parse_args()
    if args.is_the_copy:
        print(json.dumps(measure(args.folder, args.model)))
        return
    sources = sorted(file for file in args.folder.rglob("*") if file.suffix.lower() in (".jpg", ".jpeg"))
    for count in args.photos:
        with tempfile.TemporaryDirectory() as scratch:
            copy_photos(sources, count, Path(scratch, "photos"))
            words = [sys.executable, __file__, f"{scratch}/photos", "--is_the_copy"]
            words += ["--model", args.model] if args.model else []
            subprocess.run(words, check=True, env=os.environ | {"NEIGHBOURCAP_CACHE": f"{scratch}/cache"})


if __name__ == "__main__":
    main()
