"""How long `caption --renew` takes for known photos, from the start of its process to the end.

The photos are tiny made-up files. Their cached features are those of a few real photos, so the backbone reads only
those. Each photo starts with a made-up caption of ours, so the renewal has to rewrite every one.
"""

import argparse
import json
import os
import platform
import resource
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

import neighbourcap
from neighbourcap.captioning.cached_photos import CachedPhotos
from neighbourcap.library.deciding import Writing
from neighbourcap.library.inputs import Input, find_inputs
from neighbourcap.library.library import Library
from neighbourcap.photos.cache.feature_cache import FeatureCache
from neighbourcap.photos.cache.known_photos import KnownPhotos


def fail(_: Path, error: Exception) -> None:
    raise error


def made_up_library(args: argparse.Namespace, folder: Path) -> list[Input]:
    pipe, rng = neighbourcap.pipeline(args.model), np.random.default_rng(0)
    real = islice(find_inputs(args.real_photos, takes_photos=True, on_error=fail), args.real)
    regions = cycle([pipe.reader.regions_of(image).numpy() for _, image in CachedPhotos(pipe.reader).read(real, fail)])
    items, cache = [], FeatureCache(pipe.model.extractors[0].spec)
    with KnownPhotos() as known:
        for start in range(0, args.photos, 1000):
            (album := folder / f"album-{start}").mkdir(parents=True)
            files = [album / f"{number}.jpg" for number in range(start, min(start + 1000, args.photos))]
            for file in files:
                Image.fromarray(rng.integers(0, 256, (16, 16, 3), dtype=np.uint8)).save(file)
            time.sleep(0.02)  # the date of a file that has only just changed isn't trusted
            cache.add({known.identify(file).picture: next(regions) for file in files})
            items += [Input(str(file), file.stem, file) for file in files]
    cache.close()
    return items


def timed(words: list[str]) -> dict[str, float]:
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-m", "neighbourcap", "caption", *words]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    seconds, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    core_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return {"captioned": printed.count(b"\n"), "seconds": round(seconds, 1), "core_seconds": round(core_seconds, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real_photos", type=Path, metavar="FOLDER")
    parser.add_argument("--photos", type=int, default=10_000)
    parser.add_argument("--real", type=int, default=32, help="how many of FOLDER's photos lend their features")
    parser.add_argument("--model")
    parser.add_argument("--into", choices=("xmp", "txt", "embed"), default="xmp")
    parser.add_argument("--again", action="store_true", help="also time a second renewal, and a plain run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, os.environ["NEIGHBOURCAP_CACHE"] = Path(scratch, "photos"), str(Path(scratch, "cache"))
        items = made_up_library(args, folder)
        with Library([folder], [args.into], Writing(keywords=True), strict=True) as texts:
            texts.store([(item, {"caption": "An earlier caption.", "keywords": ["earlier"]}) for item in items])
        words = [str(folder), "--keywords", *(["--embed"] if args.into == "embed" else ["--sidecar", args.into])]
        words += ["--model", args.model] if args.model else []
        report = {"processor": platform.processor() or platform.machine(), "cores": os.cpu_count()}
        report["every_caption_changes"] = timed([*words, "--renew"])
        if args.again:
            report |= {"none_changes": timed([*words, "--renew"]), "nothing_is_new": timed(words)}
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
