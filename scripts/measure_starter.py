"""How right a model is on everyday photos and on photos of single things: the figures of docs/results.md."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset, Image

import neighbourcap
from neighbourcap.data.processes import Processes
from neighbourcap.inference.evaluation import Predictions, cached_splits, predict
from neighbourcap.inference.evidence import UNFAMILIAR_BELOW
from neighbourcap.text.words import caption_words

PERSON = re.compile(
    r"\b(m[ae]n|wom[ae]n|people|child(ren)?|bab(y|ies)|lad(y|ies)|someone|crowd|family"
    r"|(person|boy|girl|kid|guy|player|skier|surfer|skateboarder|snowboarder|rider|batter|chef|male|female)s?)\b",
    re.IGNORECASE,
)
WORST_SHARE = 0.1


def captioned(model: Any, photos: Dataset, **options: Any) -> Predictions:
    processes = Processes.alone(model.device)
    splits = cached_splits(model, photos, None, processes)
    return predict(model, splits, processes, 50, return_neighbours=True, **options)


def object_photos(folder: Path) -> Dataset:
    """Each photo's `captions` are the words that name its thing."""
    right = json.loads((folder / "right-words.json").read_text(encoding="utf-8"))
    columns = {"image_id": list(right), "image": [str(folder / "images" / name) for name in right]}
    return Dataset.from_dict(columns | {"captions": list(right.values())}).cast_column("image", Image())


def names_it(text: str, right: list[str]) -> bool:
    return re.search(rf"\b({'|'.join(map(re.escape, right))})(s|es)?\b", text, re.IGNORECASE) is not None


def percent(flags: Any) -> float:
    return round(100 * float(np.mean(flags)), 1)


def evidence(found: Predictions, is_bad: np.ndarray) -> dict[str, float]:
    """For each sign, the chance that a bad caption has less of it than a good one. 0.5 is chance."""
    figures = {}
    for key in ("confidence", "familiarity"):
        values = np.array([result[key] for result in found.results.values()], float)
        figures[f"{key}_auroc"] = round(float((np.sign(values[~is_bad, None] - values[is_bad]).mean() + 1) / 2), 3)
    return figures | {"warned": percent(values < UNFAMILIAR_BELOW)}


def everyday_scores(found: Predictions) -> dict[str, Any]:
    scores = neighbourcap.score_captions(found.captions, found.references, metrics=["cider"], per_image=True)
    each = np.array([scores["per_image"][name]["cider"] for name in found.captions])
    invented = [
        PERSON.search(text) is not None and PERSON.search(" ".join(found.references[name])) is None
        for name, text in found.captions.items()
    ]
    figures = {key: round(scores[key], 1) for key in ("cider", "distinct_captions", "dangling_endings")}
    return figures | {"invents_a_person": percent(invented)} | evidence(found, each <= np.quantile(each, WORST_SHARE))


def object_scores(found: Predictions) -> dict[str, Any]:
    named = np.array([names_it(text, found.references[name]) for name, text in found.captions.items()])
    lengths = [len(caption_words(text)) for text in found.captions.values()]
    listed = [names_it(", ".join(own.get("keywords", ())), found.references[n]) for n, own in found.results.items()]
    figures = {"named": percent(named), "among_keywords": percent(listed), "mean_words": round(np.mean(lengths), 1)}
    return figures | {"most_words": max(lengths)} | evidence(found, ~named)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("objects", type=Path, help="a folder with images/ and right-words.json")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--memory")
    parser.add_argument("--backbone_precision")
    parser.add_argument("--split", default="validation")
    parser.add_argument("--options", type=json.loads, default={}, help='of the pipeline, such as {"consensus": true}')
    args = parser.parse_args()
    model = neighbourcap.pipeline(args.model, memory=args.memory, backbone_precision=args.backbone_precision).model
    everyday = captioned(model, neighbourcap.load_captions(args.data)[args.split], **args.options)
    objects = captioned(model, object_photos(args.objects), **args.options)
    print(json.dumps({"everyday": everyday_scores(everyday), "objects": object_scores(objects)}, indent=2))


if __name__ == "__main__":
    main()
