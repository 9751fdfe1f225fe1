"""Time and peak memory of `neighbourcap inspect --skip_images` on generated annotations of COCO's size.

Every image has a placeholder file, so finding the images is measured and opening them isn't. Needs Linux or macOS.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

COCO_IMAGES = 123_000
COCO_CAPTIONS = 617_000
TEXT = random.Random(0).choices([f"w{number}" for number in range(10_000)], k=100_003)
INSPECT = "import sys; from neighbourcap.cli.main import main; sys.exit(main())"


def file_name(image: int) -> str:
    return f"COCO_train2014_{image:012d}.jpg"


def words(caption: int) -> list[str]:
    start = caption * 11 % (len(TEXT) - 11)
    return TEXT[start : start + 11]


def write_list(stream: TextIO, items: Iterable[Any]) -> None:
    """Item by item: a child's peak memory starts from its parent's."""
    stream.write("[")
    stream.writelines((", " if position else "") + json.dumps(item) for position, item in enumerate(items))
    stream.write("]")


def write_coco(stream: TextIO, images: int, captions: int) -> None:
    def image(number: int) -> dict[str, Any]:
        urls = dict.fromkeys(("coco_url", "flickr_url"), f"http://images.invalid/train2014/{file_name(number)}")
        details = {"license": 1, "width": 640, "height": 480, "date_captured": "2013-11-14 16:28:13"}
        return {"id": number, "file_name": file_name(number), **details, **urls}

    stream.write('{"images": ')
    write_list(stream, map(image, range(images)))
    stream.write(', "annotations": ')
    write_list(stream, ({"id": n, "image_id": n % images, "caption": " ".join(words(n))} for n in range(captions)))
    stream.write("}")


def write_karpathy(stream: TextIO, images: int, captions: int) -> None:
    def image(number: int) -> dict[str, Any]:
        own = {n: words(n) for n in range(number, captions, images)}
        return {
            "filepath": "images",
            "filename": file_name(number),
            "cocoid": number,
            "split": {0: "val", 1: "test"}.get(number % 25, "train"),
            "sentids": list(own),
            "sentences": [{"tokens": own[n], "raw": " ".join(own[n]), "imgid": number, "sentid": n} for n in own],
        }

    stream.write('{"images": ')
    write_list(stream, map(image, range(images)))
    stream.write("}")


def rows(images: int, captions: int) -> Iterable[dict[str, str]]:
    """A row for each caption, which makes more rows than one for each image."""
    return ({"image": file_name(n % images), "caption": " ".join(words(n))} for n in range(captions))


def write_json(stream: TextIO, images: int, captions: int) -> None:
    write_list(stream, rows(images, captions))


def write_jsonl(stream: TextIO, images: int, captions: int) -> None:
    stream.writelines(json.dumps(row) + "\n" for row in rows(images, captions))


def write_csv(stream: TextIO, images: int, captions: int) -> None:
    writer = csv.DictWriter(stream, ["image", "caption"], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows(images, captions))


WRITERS = {"coco": write_coco, "karpathy": write_karpathy, "json": write_json, "jsonl": write_jsonl, "csv": write_csv}


def measure(path: Path) -> dict[str, Any]:
    start = time.perf_counter()
    command = [sys.executable, "-c", INSPECT, "inspect", str(path), "--skip_images", "--strict"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"inspect failed on {path.name}.")
    splits = json.loads(output)["splits"].values()
    return {
        **{key: sum(split[key] for split in splits) for key in ("images", "captions")},
        "file_mb": round(path.stat().st_size / 1e6),
        "seconds": round(seconds, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_mb": round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, nargs="+", default=[1.0], help="sizes, as multiples of COCO's")
    parser.add_argument("--layout", choices=WRITERS, nargs="+", default=list(WRITERS))
    args = parser.parse_args()
    for scale in args.scale:
        images, captions = round(scale * COCO_IMAGES), round(scale * COCO_CAPTIONS)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "images").mkdir()
            for image in range(images):
                with (folder / "images" / file_name(image)).open("wb") as placeholder:
                    placeholder.truncate(image + 1)  # sparse, and of its own size, so that none counts as a copy
            for layout in args.layout:
                path = folder / f"{layout}.{layout if layout in ('jsonl', 'csv') else 'json'}"
                with path.open("w", encoding="utf-8") as stream:
                    WRITERS[layout](stream, images, captions)
                print(json.dumps({"layout": layout, "scale": scale, **measure(path)}), flush=True)


if __name__ == "__main__":
    main()
