"""The resident memory of training on two sizes of made-up data. Linux only."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRAINING_STEPS = 10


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
    parser.add_argument("--images", type=int, nargs="*", default=[6000, 60_000])
    parser.add_argument("--train", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.train:
        return train(int(args.train[0]), Path(args.train[1]))
    report = {"training_peak_mb": {images: training_megabytes(images) for images in args.images}}
    return print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
