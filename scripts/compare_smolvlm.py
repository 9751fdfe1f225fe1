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
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.utils.hub import cached_file

import neighbourcap
from neighbourcap.models.stored_files import STARTER_FOLDER
from neighbourcap.photos.acceleration.switch import gains_from_bf16
from neighbourcap.photos.downloads import TOWERS
from neighbourcap.photos.images import read_image

SMOLVLM, PROMPT = "HuggingFaceTB/SmolVLM-256M-Instruct", "Describe this photo in one short sentence."
SMOLVLM_FILES = ("model.safetensors", "tokenizer.json")
BATCH = 16
Captioner = Callable[[list[str]], list[str]]


def starter() -> tuple[Captioner, int]:
    """As a user gets it, with no option. The number is the size of its download."""
    pipe = neighbourcap.pipeline(device="cpu")
    spec = pipe.model.extractor.spec
    tower = TOWERS[spec.backbone, spec.revision]
    size = tower.end - tower.start + sum(file.stat().st_size for file in Path(STARTER_FOLDER).rglob("*.*"))
    return lambda photos: [result[0]["generated_text"] for result in pipe(photos)], size


def smolvlm() -> tuple[Captioner, int]:
    """At its fastest: one tile, greedy search, whole batches, and bfloat16 where the processor has it."""
    processor = AutoProcessor.from_pretrained(SMOLVLM, do_image_splitting=False, padding_side="left")
    dtype = torch.bfloat16 if gains_from_bf16("cpu") else torch.float32
    model = AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype=dtype)
    question = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPT}]}]
    prompt = processor.apply_chat_template(question, add_generation_prompt=True)
    stops = [model.generation_config.eos_token_id, processor.tokenizer.convert_tokens_to_ids(".")]

    def caption(photos: list[str]) -> list[str]:
        images = [[read_image(photo)] for photo in photos]
        inputs = processor(text=[prompt] * len(photos), images=images, size={"longest_edge": 512}, return_tensors="pt")
        ids = model.generate(**inputs.to(dtype), max_new_tokens=30, do_sample=False, eos_token_id=stops)
        return [text.strip() for text in processor.batch_decode(ids[:, inputs.input_ids.shape[1] :], True)]

    return caption, sum(Path(cached_file(SMOLVLM, name)).stat().st_size for name in SMOLVLM_FILES)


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
