"""The figures for a vision-language model as the writer. Each part prints its captions, to be judged by looking."""

import argparse
import random
import re
import tempfile
from pathlib import Path
from typing import Any

from matplotlib.font_manager import FontProperties, findfont
from PIL import Image, ImageDraw, ImageFilter, ImageFont

import neighbourcap

TEXTS = {
    "sign": "NO PARKING, Fresh Bread Daily, BEWARE OF THE DOG, Platform 4, WET FLOOR, Closed on Mondays, "
    "EMERGENCY EXIT, Welcome to Riverside, ROAD WORK AHEAD, Staff Only",
    "label": "Strawberry Jam, Olive Oil, FRAGILE, Green Tea, Baking Soda, Wildflower Honey, Sea Salt, Tomato Soup, "
    "Hand Soap, Black Pepper",
    "screen": "Payment failed, Update available, Battery low, Order confirmed, File not found, Password changed, "
    "Download complete, Meeting cancelled, No internet connection, Storage almost full",
}
SIGN_COLOURS = [("white", "red"), ("yellow", "black"), ("darkgreen", "white"), ("navy", "white")]


def drawn(kind: str, text: str) -> Image.Image:
    rng = random.Random(text)
    image = Image.new("RGB", (1024, 768), tuple(rng.randint(150, 220) for _ in "rgb"))
    draw, family = ImageDraw.Draw(image), rng.choice(["DejaVu Sans", "DejaVu Serif"])

    def write(words: str, x: int, y: int, size: int, colour: str, weight: str = "normal") -> None:
        font = ImageFont.truetype(findfont(FontProperties(family=family, weight=weight)), size)
        draw.multiline_text((x, y), words, colour, font, "mm", align="center")

    if kind == "screen":
        draw.rectangle((0, 0, 1024, 34), "black")
        draw.rounded_rectangle((240, 230, 784, 520), 10, "white", "gray", 2)
        draw.rounded_rectangle((660, 455, 770, 495), 6, "royalblue")
        write("File    Edit    View    Help", 130, 17, 18, "white")
        write(text, 512, 320, 34, "black", "bold")
        write("Open the settings to see the details.", 512, 380, 18, "gray")
        write("OK", 715, 475, 18, "white")
        return image
    if kind == "sign":
        ground, ink = rng.choice(SIGN_COLOURS)
        draw.rectangle((0, 0, 1024, 520), "skyblue")
        draw.rectangle((0, 520, 1024, 768), "olivedrab")
        draw.rectangle((500, 400, 524, 720), "dimgray")
        draw.rounded_rectangle((270, 130, 754, 420), 20, ground, ink, 8)
        write(re.sub(r"(.{6,}?) ", "\\1\n", text), 512, 275, 56, ink, "bold")
    else:
        draw.rectangle((0, 620, 1024, 768), "saddlebrown")
        draw.rounded_rectangle((340, 190, 684, 690), 50, tuple(rng.randint(40, 170) for _ in "rgb"))
        draw.rectangle((380, 130, 644, 195), "goldenrod")
        draw.rectangle((355, 330, 669, 560), "ivory")
        write(text.replace(" ", "\n"), 512, 430, 44, "black", "bold")
        write("Net 250 g", 512, 540, 18, "gray")
    tilted = image.rotate(rng.uniform(-7, 7), Image.Resampling.BICUBIC).crop((60, 60, 964, 708))
    return tilted.filter(ImageFilter.GaussianBlur(0.8))


def rows_of(paths: Any, model: Any = None, **options: Any) -> list[Any]:
    rows: list[Any] = []
    neighbourcap.caption_photos(paths, model, on_rows=rows.extend, **options)
    return rows


def signs(args: argparse.Namespace, scratch: Path) -> None:
    """A caption counts if it has every word of four letters or more, and every number."""
    for kind, texts in TEXTS.items():
        for text in texts.split(", "):
            drawn(kind, text).save(scratch / f"{text}.jpg", quality=90)
    read = 0
    for row in rows_of(scratch, args.model, prompt="alt"):
        wanted = set(re.findall(r"\w{4,}|\d+", Path(row["path"]).stem.lower()))
        read += (has_all := wanted <= set(re.findall(r"\w+", row["caption"].lower())))
        print(has_all, Path(row["path"]).stem, row["caption"], sep="\t")
    print(f"The main words are in {read} of 30 captions.")


def names(args: argparse.Namespace, scratch: Path) -> None:
    """Each thing of dreambooth/ is taught from its first three photos, and the others are captioned."""
    things = [
        sorted(folder.glob("*.jpg")) for folder in sorted((args.data / "dreambooth").iterdir()) if folder.is_dir()
    ]
    reader, truth = neighbourcap.pipeline(), {}
    for at, photos in enumerate(things):
        name = f"{'BDKLMR'[at % 6]}{'aeiou'[at // 6]}xo"
        neighbourcap.add_name(scratch / "memory", name, photos[:3], model=reader)
        truth |= dict.fromkeys(map(str, photos[3:]), name)
    rows = rows_of(list(truth), args.model, memory=scratch / "memory")
    known = [row for row in rows if truth[row["path"]] in (each["name"] for each in row["names"])]
    for row in known:
        print(truth[row["path"]], row["path"], row["caption"], sep="\t")
    named = sum(truth[row["path"]] in row["caption"] for row in known)
    print(f"{len(known)} of {len(truth)} photos were recognised, and {named} of those have the name in their caption.")


def careful(args: argparse.Namespace, scratch: Path) -> None:
    pipe, asked = neighbourcap.pipeline(careful_model=args.model, lazy=True), set()
    request = pipe.writer.large.request  # for each photo that is sent on, even if its answer is cached or turned down
    pipe.writer.large.request = lambda reading, settings: asked.add(reading.image.photo) or request(reading, settings)
    alone, both = (rows_of(args.data / "camera-roll", model) for model in (None, pipe))
    sent = [(first, second) for first, second in zip(alone, both, strict=True) if Path(first["path"]) in asked]
    for first, second in sent:
        print(Path(first["path"]).name, first["caption"], second["caption"], sep="\t")
    print(f"{len(sent)} of {len(alone)} photos were sent on.")


def main() -> None:
    parts = {part.__name__: part for part in (signs, names, careful)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, nargs="?", default=Path(), help="holds dreambooth/ and camera-roll/")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-500M-Instruct")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[args.part](args, Path(scratch))


if __name__ == "__main__":
    main()
