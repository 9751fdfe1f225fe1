"""Does a model learn a style from 50 captions, and keep knowing things? The styles are made by rule."""

import argparse
import json
import re
import tempfile
from pathlib import Path

from measure_starter import captioned, object_photos, object_scores, percent

import neighbourcap
from neighbourcap.text.words import caption_words

PHOTOS, NEW_PHOTOS = 50, 100
DROPPED = {"a", "an", "the", "is", "are", "that", "there"}


def as_snapshot(caption: str) -> str:
    return f"Snapshot of {' '.join(caption_words(caption))}, from my album."


def as_headline(caption: str) -> str:
    return " ".join(word for word in caption_words(caption) if word not in DROPPED) + "!"


STYLES = {
    "snapshot": (as_snapshot, lambda text: bool(re.fullmatch(r"Snapshot of .+, from my album\.", text))),
    "headline": (as_headline, lambda text: text == as_headline(text)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("objects", type=Path)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--settings", type=json.loads, default={}, help="changes to the style recipe, as JSON")
    args = parser.parse_args()
    data, objects = neighbourcap.load_captions(args.data), object_photos(args.objects)
    start = neighbourcap.pipeline(args.model).model
    print(json.dumps({"named_before": object_scores(captioned(start, objects))["named"]}))
    for name, (restyle, is_in_style) in STYLES.items():
        lessons = data["train"].select(range(PHOTOS))
        lessons = lessons.map(lambda own, rule=restyle: {"captions": [rule(own[0])]}, input_columns="captions")
        with tempfile.TemporaryDirectory() as folder:
            settings = {"output_dir": folder, "model_name_or_path": args.model} | args.settings
            trainer = neighbourcap.CaptionTrainer(None, neighbourcap.load_recipe("style", **settings)[1], lessons)
            trainer.train()
            new = list(captioned(trainer.model, data["validation"].select(range(NEW_PHOTOS))).captions.values())
            named = object_scores(captioned(trainer.model, objects))["named"]
        print(json.dumps({name: {"in_style": percent([*map(is_in_style, new)]), "named": named, "examples": new[:6]}}))


if __name__ == "__main__":
    main()
