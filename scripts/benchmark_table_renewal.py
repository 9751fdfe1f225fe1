"""Time `neighbourcap caption --renew` on known photos after one more photo is taught, from start to exit.

The backbone reads only a few real photos. The many known ones are tiny files, and the cache is given the real
photos' regions for them, so the decoder has real work. A renewal opens no photo, so their size doesn't matter.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

import neighbourcap
from neighbourcap.library.inputs import Input
from neighbourcap.library.table import open_table
from neighbourcap.photos.cache.feature_cache import FeatureCache
from neighbourcap.photos.cache.known_photos import KnownPhotos

BATCH = 16


def make_library(model: str, real: list[Path], count: int) -> None:
    """`photos/`, their features, and `captions.csv` as another model wrote it."""
    pipe = neighbourcap.pipeline(model)
    images = itertools.cycle(pipe.reader.extract([pipe.preprocess(photo) for photo in real[1:]]))
    caches = [FeatureCache(extractor.spec) for extractor in pipe.model.extractors]
    files = [Path("photos", f"{number // 1000}", f"{number}.png") for number in range(count)]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.frombytes("L", (2, 2), number.to_bytes(4)).save(file)
    columns = ("path", "image_id", "caption", "confidence", "familiarity", "copied_words")
    with KnownPhotos() as known, open_table(Path("captions.csv"), {"model": "earlier"}, columns) as table:
        for start in range(0, count, BATCH):
            items = [Input(str(f), f.stem, f, picture=known.identify(f).picture) for f in files[start : start + BATCH]]
            regions = {item.picture: next(images).regions for item in items}
            for cache in caches:
                cache.add({key: each[cache.spec.fingerprint].numpy() for key, each in regions.items()})
            table.store([(item, {"image_id": item.image_id, "caption": "An earlier caption."}) for item in items])
    neighbourcap.add_to_memory(model, {real[0]: "Rex sleeps on the sofa."}, output_dir="memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, metavar="DIR", help="real JPEG files")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--real", type=int, default=48, help="how many of the real photos to use")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    real = sorted(args.photos.resolve().rglob("*.jpg"))[: args.real + 1]  # the first is taught, and the rest lend
    if len(real) < 2:
        raise SystemExit(f"{args.photos} has fewer than two .jpg files.")
    model = str(Path(args.model).resolve()) if Path(args.model).is_dir() else args.model
    command = [sys.executable, "-m", "neighbourcap", "caption", "photos", "--model", model, "--memory", "memory"]
    report = {"photos": args.count, "threads": args.threads}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"NEIGHBOURCAP_CACHE": str(Path(folder, "cache")), "OMP_NUM_THREADS": str(args.threads)}
        make_library(model, real, args.count)
        for name, flags, expected in (("nothing_new", [], 0), ("renewal", ["--renew"], args.count)):
            began = os.times().children_user + os.times().children_system, time.perf_counter()
            done = subprocess.run([*command, "--output", "captions.csv", *flags], capture_output=True, text=True)
            if done.returncode or len(done.stdout.splitlines()) != expected:
                raise SystemExit(done.stderr)
            report[f"{name}_seconds"] = round(time.perf_counter() - began[1], 1)
            report[f"{name}_cpu_seconds"] = round(os.times().children_user + os.times().children_system - began[0], 1)
        if "An earlier caption." in Path("captions.csv").read_text(encoding="utf-8"):
            raise SystemExit("Some rows weren't renewed.")
        os.chdir(Path(folder).parent)
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
