"""How true a model's captions are, and how well they name things: the figures of docs/results.md."""

import argparse
import json
import re
import runpy
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset, Image

import neighbourcap
from neighbourcap.captioning.evaluation import Predictions, cached_splits, predict
from neighbourcap.captioning.evidence import doubt_of
from neighbourcap.data.processes import Processes
from neighbourcap.text.words import caption_words

PERSON = re.compile(
    r"\b(m[ae]n|wom[ae]n|people|child(ren)?|bab(y|ies)|lad(y|ies)|someone|crowd|family"
    r"|(person|boy|girl|kid|guy|player|skier|surfer|skateboarder|snowboarder|rider|batter|chef|male|female)s?)\b",
    re.IGNORECASE,
)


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


def labelled_photos(folder: Path) -> Dataset:
    files = sorted(folder.glob("*.jpg"))
    columns = {
        "image_id": [file.stem for file in files],
        "image": list(map(str, files)),
        "captions": [[""]] * len(files),
    }
    return Dataset.from_dict(columns).cast_column("image", Image())


def truth_scores(found: Predictions, folder: Path, scorer: Path) -> dict[str, Any]:
    truth = runpy.run_path(str(scorer))
    labels, results = truth["read_labels"](folder / "labels.jsonl"), found.results
    is_false = np.array([bool(truth["judge"](found.captions[name], labels[name])[0]) for name in results])
    confidence = np.array([result["confidence"] for result in results.values()])
    keywords = [
        [not truth["judge"](word, labels[name])[0] for word in own["keywords"]] for name, own in results.items()
    ]
    return truth["score"](found.captions, labels) | {
        "keywords_true": percent([flag for own in keywords for flag in own]),
        "keywords_a_photo": round(float(np.mean(list(map(len, keywords)))), 1),
        "two_keywords_or_more": percent([len(own) >= 2 for own in keywords]),
        # The chance that a caption with a false word has less confidence than one without. 0.5 is chance.
        "confidence_auroc": round(
            float((np.sign(confidence[~is_false, None] - confidence[is_false]).mean() + 1) / 2), 3
        ),
        "mean_confidence": round(float(confidence.mean()), 2),
        "warned": percent([doubt_of(result) is not None for result in results.values()]),
    }


def everyday_scores(found: Predictions) -> dict[str, Any]:
    scores = neighbourcap.score_captions(found.captions, found.references, metrics=["cider"])
    invented = [
        PERSON.search(text) is not None and PERSON.search(" ".join(found.references[name])) is None
        for name, text in found.captions.items()
    ]
    figures = {key: round(scores[key], 1) for key in ("cider", "distinct_captions", "dangling_endings")}
    on_top = ["on top of" in text for text in found.captions.values()]
    return figures | {"invents_a_person": percent(invented), "on_top_of": percent(on_top)}


def object_scores(found: Predictions) -> dict[str, Any]:
    named = [names_it(text, found.references[name]) for name, text in found.captions.items()]
    lengths = [len(caption_words(text)) for text in found.captions.values()]
    listed = [names_it(", ".join(own.get("keywords", ())), found.references[n]) for n, own in found.results.items()]
    return {"named": percent(named), "among_keywords": percent(listed), "mean_words": round(np.mean(lengths), 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("objects", type=Path, help="a folder with images/ and right-words.json")
    parser.add_argument("--labelled", type=Path, help="a folder of photos with the true words of each in labels.jsonl")
    parser.add_argument("--scorer", type=Path, help="the truth.py that comes with those labels")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--memory")
    parser.add_argument("--backbone_precision")
    parser.add_argument("--split", default="validation")
    parser.add_argument("--options", type=json.loads, default={}, help='of the pipeline, such as {"consensus": true}')
    args = parser.parse_args()
    model = neighbourcap.pipeline(args.model, memory=args.memory, backbone_precision=args.backbone_precision).model
    everyday = captioned(model, neighbourcap.load_captions(args.data)[args.split], **args.options)
    objects = captioned(model, object_photos(args.objects), **args.options)
    figures = {"everyday": everyday_scores(everyday), "objects": object_scores(objects)}
    if args.labelled:
        found = captioned(model, labelled_photos(args.labelled), **args.options)
        figures["labelled"] = truth_scores(found, args.labelled, args.scorer)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
