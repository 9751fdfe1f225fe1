"""The model-written text beside this file, and the text that the starter's decoder learns."""

import random
from pathlib import Path
from typing import NamedTuple

from .plain_captions import plain_caption

TEXT = Path(__file__).with_name("text")
COCO_SCENES = 50_000
# How often a written scene is learned for each time that one of COCO is. They then make up three tenths of the text.
WRITTEN_TURNS = 3


class Scene(NamedTuple):
    """An imagined photo."""

    description: str
    captions: list[str]
    also_true: list[str]


def lines_of(file: Path) -> list[str]:
    return [line for line in file.read_text("utf-8").splitlines() if line and not line.startswith("#")]


def written_scenes() -> list[Scene]:
    scenes = [Scene(line, [line], []) for line in lines_of(TEXT / "captions.txt")]
    for line in (line for file in sorted(TEXT.glob("scenes-*.txt")) for line in lines_of(file)):
        description, longer, shorter, words = line.split(" | ")
        scenes.append(Scene(description, [longer, shorter], words.split()))
    return scenes


def decoder_text(coco_text: list[list[str]], written: list[Scene]) -> list[list[str]]:
    """Groups of captions. Equal groups would count as one, so each turn of a written scene has its own order."""
    chosen = random.Random(0).sample(coco_text, min(COCO_SCENES, len(coco_text)))
    groups = [list(map(plain_caption, captions)) for captions in chosen]
    for scene in written:
        texts = list(dict.fromkeys([scene.description, *scene.captions]))
        groups += [texts[turn:] + texts[:turn] for turn in range(min(WRITTEN_TURNS, len(texts)))]
    return groups
