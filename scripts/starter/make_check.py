"""Gathers what the check of words is fitted on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from datasets import Dataset
from PIL import Image, ImageFilter
from torch import Tensor

from neighbourcap.checking.lexicon import Lexicon
from neighbourcap.checking.word_check import WordCheck
from neighbourcap.data.coco_ids import coco_id
from neighbourcap.data.extraction import CachedSplit, cache_features
from neighbourcap.data.new_extractor import new_extractor
from neighbourcap.data.text.word_vectors import word_vectors
from neighbourcap.models.aia.configuration_aia import AiAConfig
from neighbourcap.photos.text_tower import TextTower
from neighbourcap.text.words import caption_words

from .fit_check import Labels, fit_blanks, fit_judges, listed_rows, new_check, said, save_check
from .links import usual_links
from .plain_captions import plain_caption
from .scenes import TEXT, lines_of, written_scenes
from .shrink import Forbidden
from .vocabulary import make_lexicon

BLANKS_OF_A_KIND = 50


class Unjudged(NamedTuple):
    check: WordCheck  # with its witnesses
    regions: Tensor  # of the labelled photos
    labels: list[Labels]
    features: list[object]


def regions_of(split: CachedSplit) -> Tensor:
    return torch.from_numpy(np.stack([split.regions(row) for row in range(len(split))]))


def labels_of(lexicon: Lexicon, line: str, captions: list[str]) -> Labels:
    """What two of the photo's five captions say is true too."""
    _, subject, things, colours, others = line.split(" | ")
    agreed = {row for row, share in said(lexicon, captions).items() if share >= 0.4}
    true = listed_rows(
        lexicon, " ".join([subject, things, colours.replace(":", " ").replace(";", " "), others]).split()
    )
    by_thing: dict[int, set[str]] = {}
    for owners, _, own in (part.partition(":") for part in colours.split(";")):
        for row in listed_rows(lexicon, owners.split()):
            by_thing.setdefault(row, set()).update(own.split())
    return Labels(true | agreed, listed_rows(lexicon, subject.split()), by_thing)


def empty_pictures(photos: list[Image.Image]) -> list[list[Image.Image]]:
    """Black frames, frames of one colour, and hopeless blurs, as a camera gives them: with noise and uneven light."""
    rng = np.random.default_rng(0)

    def frame(colour: np.ndarray) -> Image.Image:
        light = 1 - rng.choice([0, 0.1, 0.3]) * np.linspace(*rng.uniform(-1, 1, 2), 224)[:, None, None] ** 2
        noise = rng.normal(0, rng.choice([0, 0, 1, 3]), (224, 224, rng.choice([1, 3])))
        return Image.fromarray(np.rot90(colour * light + noise, rng.integers(4)).clip(0, 255).astype(np.uint8))

    def blurred(photo: Image.Image) -> Image.Image:
        return photo.convert("RGB").resize((224, 224)).filter(ImageFilter.GaussianBlur(rng.uniform(14, 32)))

    greys = [np.full(3, rng.choice([255, rng.uniform(70, 255)])) for _ in photos[::2]]
    colours = greys + [rng.uniform(60, 255, 3) for _ in photos[1::2]]
    blacks = [frame(np.full(3, rng.choice([0, rng.uniform(0, 14)]))) for _ in photos]
    return [blacks, list(map(frame, colours)), list(map(blurred, photos))]


def unjudged(train: Dataset, coco_text: list[list[str]]) -> Unjudged:
    extractor = new_extractor(AiAConfig(), train)
    split, tower = cache_features(train, extractor), TextTower(extractor)
    scenes, regions, captions = (
        [scene for scene in written_scenes() if scene.also_true],
        regions_of(split),
        split.table["captions"][:],
    )
    lexicon = make_lexicon((text for own in coco_text for text in own), written_scenes())
    scene_vectors = word_vectors([scene.description.lower() for scene in scenes], tower, None, prompt="{}")
    vectors = word_vectors(lexicon.terms, tower, None)

    lines = {int(line.split()[0]): line for line in lines_of(TEXT / "true-words.txt")}
    labelled = {row: lines[id_] for row, id_ in enumerate(map(coco_id, split.table["image_id"])) if id_ in lines}
    if len(labelled) < len(lines) / 2:
        raise SystemExit(f"The training split has {len(labelled)} of the {len(lines)} photos of true-words.txt.")
    others = [row for row in range(len(split)) if row not in labelled]
    texts = (lexicon, torch.from_numpy(vectors), scenes, torch.from_numpy(scene_vectors))
    written = (text for scene in written_scenes() for text in {scene.description, *scene.captions})
    links = usual_links(lexicon, (plain_caption(text) for own in coco_text for text in own[:2]), written)
    check = new_check(*texts, regions[others], [captions[row] for row in others], links)

    kinds = empty_pictures(train.select(range(BLANKS_OF_A_KIND))["image"][:])
    blanks = [regions_of(cache_features(Dataset.from_dict({"image": own}), extractor))[:, 0] for own in kinds]
    fit_blanks(check, regions[:, 0], blanks)
    labels = [labels_of(lexicon, line, captions[row]) for row, line in labelled.items()]
    return Unjudged(check, regions[list(labelled)], labels, [extractor.spec.backbone_id, extractor.spec.grid])


def make_check(train: Dataset, coco_text: list[list[str]], forbidden: Forbidden, file: Path) -> None:
    check, regions, labels, features = unjudged(train, coco_text)
    for own in check.captions:
        own[:] = [text for text in own if tuple(caption_words(text)) not in forbidden]
    fit_judges(check, regions, labels)
    save_check(check, features, file)
