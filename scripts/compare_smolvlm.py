"""The starter and SmolVLM-256M side by side on the same photos, each in a process of its own: the README's table."""

import argparse
import json
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset, Image
from measure_starter import names_it, object_photos, percent
from tqdm import trange
from workloads.smolvlm import Captioner, smolvlm

import neighbourcap
from neighbourcap.models.stored_files import STARTER_FOLDER
from neighbourcap.photos.downloads import TOWERS

BATCH = 16


def starter() -> tuple[Captioner, int]:
    """As a user gets it, with no option. The number is the size of its download."""
    pipe = neighbourcap.pipeline(device="cpu")
    spec = pipe.model.extractor.spec
    tower = TOWERS[spec.backbone, spec.revision]
    size = tower.end - tower.start + sum(file.stat().st_size for file in Path(STARTER_FOLDER).rglob("*.*"))
    return lambda photos: [result[0]["generated_text"] for result in pipe(photos)], size


_loaded: dict[str, Any] = {}  # in a model's own process


def start(load: Callable[[], tuple[Captioner, int]], photos: list[str], threads: int) -> None:
    torch.set_num_threads(threads)
    _loaded["caption"], _loaded["download"] = load()
    _loaded["caption"](photos[:2])


def timed(photos: list[str]) -> dict[str, Any]:
    began = time.perf_counter()
    return {
        "captions": _loaded["caption"](photos),
        "seconds": time.perf_counter() - began,
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        "download": _loaded["download"],
    }


def measured(photos: list[str], threads: int) -> dict[str, dict[str, Any]]:
    """The two take turns with each batch, so that a busy minute of the machine costs both alike."""
    with ExitStack() as stack:
        processes = {}
        for name, load in (("The starter", starter), ("SmolVLM-256M", smolvlm)):
            processes[name] = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            processes[name].submit(start, load, photos, threads).result()
        rounds = [
            {name: process.submit(timed, photos[at : at + BATCH]).result() for name, process in processes.items()}
            for at in trange(0, len(photos), BATCH)
        ]
    return {
        name: rounds[-1][name]
        | {
            "captions": [text for each in rounds for text in each[name]["captions"]],
            "rate": len(photos) / sum(each[name]["seconds"] for each in rounds),
        }
        for name in processes
    }


def column(found: dict[str, Any], everyday: Dataset, objects: Dataset) -> dict[str, str]:
    scenes, things = found["captions"][: len(everyday)], found["captions"][len(everyday) :]
    captions, references = (dict(zip(everyday["image_id"], own, strict=True)) for own in (scenes, everyday["captions"]))
    cider = neighbourcap.score_captions(captions, references, metrics=["cider"])["cider"]
    return {
        "CIDEr on everyday photos": f"{cider:.0f}",
        "Things named": f"{percent([*map(names_it, things, objects['captions'])]):.0f}%",
        "Photos a second": f"{found['rate']:.2f}",
        "Peak memory": f"{found['memory'] / 1e9:.1f} GB",
        "Download": f"{found['download'] / 1e6:.0f} MB",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="captioned photos with a validation split")
    parser.add_argument("objects", type=Path, help="a folder with images/ and right-words.json")
    parser.add_argument("--photos", type=int, default=96, help="of each of the two, drawn with a fixed seed")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--captions", type=Path, metavar="FILE", help="also write both models' captions, as JSON")
    args = parser.parse_args()
    both = (neighbourcap.load_captions(args.data)["validation"], object_photos(args.objects))
    both = [
        each.shuffle(seed=0).take(min(args.photos, len(each))).cast_column("image", Image(decode=False))
        for each in both
    ]
    photos = [image["path"] for each in both for image in each["image"]]
    found = measured(photos, args.threads)
    if args.captions:
        rows = zip(photos, *(each["captions"] for each in found.values()), strict=True)
        args.captions.write_text(json.dumps(list(rows), indent=1))
    columns = [column(each, *both) for each in found.values()]
    lines = [["", *found], ["---"] * 3, *([row, *(each[row] for each in columns)] for row in columns[0])]
    print("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
    ours, theirs = (each["rate"] for each in found.values())
    print(f"\nThe starter is {ours / theirs:.1f} times as fast on {torch.cpu.get_capabilities().get('cpu_name')}.")


if __name__ == "__main__":
    main()
