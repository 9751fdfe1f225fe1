"""`neighbourcap caption --model` against a plain transformers loop with the same settings, from start to exit."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from neighbourcap.captioning.writers.prompts import PRESETS
from neighbourcap.photos.acceleration.switch import gains_from_bf16

PLAIN = """
import sys, torch, transformers as tf
from PIL import Image
name, prompt, tokens, dtype, size, *files = sys.argv[1:]
processor = tf.AutoProcessor.from_pretrained(name, do_image_splitting=False, padding_side="left")
model = tf.AutoModelForImageTextToText.from_pretrained(name, dtype=dtype)
chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}]
text = processor.apply_chat_template(chat, add_generation_prompt=True)
for at in range(0, len(files), int(size)):
    photos = [[Image.open(file).convert("RGB")] for file in files[at : at + int(size)]]
    inputs = processor(text=[text] * len(photos), images=photos, return_tensors="pt").to(model.dtype)
    ids = model.generate(**inputs, max_new_tokens=int(tokens), do_sample=False)
    print(*processor.batch_decode(ids[:, inputs.input_ids.shape[1] :], skip_special_tokens=True), sep="\\n")
"""


def seconds(*arguments: object, **variables: str) -> tuple[float, float]:
    """By the clock, and of the processor."""
    began, used = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *map(str, arguments)], env=os.environ | variables, check=True, stdout=sys.stderr)
    return time.monotonic() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of JPEG photos")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-500M-Instruct")
    parser.add_argument("--photos", type=int, default=16)
    parser.add_argument("--batch_size", type=int, default=16, help="of the plain loop")
    args = parser.parse_args()
    first, *photos = sorted(args.folder.glob("*.jpg"))[: args.photos + 1]
    short, dtype = PRESETS["short"], "bfloat16" if gains_from_bf16("cpu") else "float32"
    with tempfile.TemporaryDirectory() as scratch:
        (album := Path(scratch, "album")).mkdir()
        files = [shutil.copy(photo, album) for photo in photos]
        command, cache = (
            ("-m", "neighbourcap", "caption", "--device", "cpu"),
            {"NEIGHBOURCAP_CACHE": f"{scratch}/cache"},
        )
        seconds(*command, first, **cache)  # a machine compiles the backbone once
        ours = seconds(*command, album, "--model", args.model, "--sidecar", "txt", **cache)
        plain = seconds("-c", PLAIN, args.model, short.text, short.tokens, dtype, args.batch_size, *files)
    for kind, own, other in zip(("By the clock", "Processor time"), ours, plain, strict=True):
        print(f"{kind}, {len(files)} photos: ours {own:.1f} s, plain {other:.1f} s, {own / other:.2f}x")


if __name__ == "__main__":
    main()
