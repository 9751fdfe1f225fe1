"""Time neighbourcap on the CPU, alone or in turns with ImageCaptioning.pytorch. Prints medians and ratios."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from workloads import peer, photos, refiner, updown

IMAGES = {
    "xe": updown.TRAIN_IMAGES,
    "scst": updown.TRAIN_IMAGES,
    "beam": updown.SEARCH_IMAGES,
    "reward": updown.REWARD_IMAGES,
    "refiner": refiner.IMAGES,
    "refiner_training": refiner.IMAGES,
    "photos": photos.BATCH,
}
SLOW = ("refiner", "refiner_training", "photos")


def race(contenders: dict[str, Callable[[], object]], images: int, rounds: int) -> dict[str, Any]:
    """In turns, so that a busy moment costs all alike. The first round warms up."""
    durations: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            began = time.perf_counter()
            work()
            durations[name].append(time.perf_counter() - began)
    medians = {name: statistics.median(seconds[1:]) for name, seconds in durations.items()}
    ours = [name for name in medians if name.startswith("ours")]
    return {
        "seconds": {name: round(median, 4) for name, median in medians.items()},
        "images_per_second": {name: round(images / median, 2) for name, median in medians.items()},
        "speed_ratios": {f"{a}/{b}": round(medians[b] / medians[a], 2) for a in ours for b in medians if b not in ours},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, metavar="PATH", help="a checkout with its cider submodule")
    parser.add_argument("--model", default="starter", help="for `photos`")
    parser.add_argument("--photos", type=Path, metavar="DIR", help="JPEG files for `photos`; default: made-up ones")
    parser.add_argument("--only", nargs="+", choices=IMAGES, default=list(IMAGES))
    parser.add_argument("--rounds", type=int, default=15, help="a fifth of that for the slow works")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    if args.peer:
        peer.check_checkout(args.peer)
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    report: dict[str, Any] = {"threads": args.threads, "torch": torch.__version__}
    report["processor"] = torch.cpu.get_capabilities().get("cpu_name")
    with tempfile.TemporaryDirectory() as folder:
        inputs = updown.Inputs(Path(folder))
        sides: dict[str, Any] = {"ours": updown.Ours(inputs)}
        if args.peer:
            sides["peer"] = peer.Peer(inputs, args.peer.resolve())
        for name in args.only:
            print(f"Timing {name}.", file=sys.stderr)
            if name == "photos":
                contenders = photos.contenders(args.model, args.photos, Path(folder))
            elif name in SLOW:
                contenders = refiner.contenders(with_gradient=name == "refiner_training")
            else:
                contenders = {side: getattr(works, name)() for side, works in sides.items()}
            report[name] = race(contenders, IMAGES[name], max(1, args.rounds // 5) if name in SLOW else args.rounds)
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
