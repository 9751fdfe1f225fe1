"""Start-up times, and the resident memory of training on two sizes of made-up data. Linux only."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIBRARIES = (
    "import torch, transformers; from transformers import AutoModel, AutoProcessor, GenerationMixin, PreTrainedModel"
)
MISTYPED = "caption photo.jpg --num_beam 2"
QUICK = ["--help", "caption --help", "train --help", MISTYPED, "memory info starter"]
TRAINING_STEPS = 10


def seconds(*arguments: str) -> float:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode and not (" ".join(arguments).endswith(MISTYPED) and "Unknown flag" in done.stderr):
        sys.exit(done.stderr)
    return time.perf_counter() - began


def start_up(model: str | None, photo: str | None) -> dict[str, float]:
    commands = {"libraries": ["-c", LIBRARIES], "import": ["-c", "import neighbourcap"]}
    commands |= {words: ["-m", "neighbourcap", *words.split()] for words in QUICK}
    if model and photo:
        commands["first_caption"] = ["-m", "neighbourcap", "caption", photo, "--model", model]
    rounds = [{name: seconds(*words) for name, words in commands.items()} for _ in range(3)]
    return {name: round(statistics.median(each[name] for each in rounds), 2) for name in commands}


def train(images: int, folder: Path) -> None:
    """The default recipe from cached features on: vocabulary, memory, steps and saving."""
    from workloads import made_up

    import neighbourcap
    from neighbourcap.photos.extractor import RegionExtractor
    from neighbourcap.photos.feature_spec import FeatureSpec
    from neighbourcap.training import preparation

    spec = FeatureSpec(made_up.WIDTH, grid=4, pooled=True, objects=False)
    split = made_up.split(images, spec, 17, folder / "cache")
    preparation.new_extractor = lambda *_: RegionExtractor(spec)
    preparation.cache_features = lambda *_: split
    config, args = neighbourcap.load_recipe(
        output_dir=folder / "run", max_steps=TRAINING_STEPS, num_evaluations=1, mixed_precision="no"
    )
    neighbourcap.CaptionTrainer(config, args, split.table).train()


def training_megabytes(images: int) -> int:
    """The peak of the memory that no file backs."""
    with tempfile.TemporaryDirectory() as folder:
        child = subprocess.Popen([sys.executable, __file__, "--train", str(images), folder])
        peak = 0
        while child.poll() is None:
            status = Path(f"/proc/{child.pid}/status").read_text().partition("RssAnon:")[2]
            peak = max(peak, int(status.split()[0]) if status else 0)
            time.sleep(0.02)
    if child.returncode:
        sys.exit("Training failed.")
    return round(peak / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="with --photo, also time the first caption")
    parser.add_argument("--photo")
    parser.add_argument("--images", type=int, nargs="*", default=[6000, 60_000])
    parser.add_argument("--train", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.train:
        return train(int(args.train[0]), Path(args.train[1]))
    report = {"start_up_s": start_up(args.model, args.photo)}
    times = report["start_up_s"]
    report["against_libraries"] = {name: round(times[name] / times["libraries"], 3) for name in QUICK}
    report["training_peak_mb"] = {images: training_megabytes(images) for images in args.images}
    return print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
