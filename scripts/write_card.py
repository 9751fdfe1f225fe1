"""Caption a test split once, and write the predictions and a card with their scores into a folder of model_cards/."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import neighbourcap
from neighbourcap.captioning.evaluation import cached_splits, predict
from neighbourcap.data.coco_ids import coco_id
from neighbourcap.data.predictions import captions_by_id, read_predictions
from neighbourcap.data.processes import Processes
from neighbourcap.library.coco_results import write_coco_results
from neighbourcap.models.search.search import PLAIN_SEARCH
from neighbourcap.models.stored_files import CARD_FILE
from neighbourcap.storage import read_json, write_json, write_text
from neighbourcap.training.checkpoints import ARGUMENTS_FILE, read_state
from neighbourcap.training.publishing import card
from neighbourcap.training.stages import FIRST_STAGE_FOLDER

# For each data set: what a model of it knows, its terms, and the Hub's id for such a licence.
CREDITS = {
    "Flickr8k": (
        "It knows Flickr8k's world of people, dogs and the outdoors.",
        "Flickr8k is by Hodosh, Young and Hockenmaier (JAIR 2013), and its photos remain their owners'. Treat it, and "
        "this model, as for non-commercial research.",
        "other",
    ),
    "COCO": (
        "It knows everyday scenes, landscapes, rooms and many single things, and checks each word against the photo. "
        "The check doesn't see how two things relate, so a caption can put true words together wrongly.",
        "COCO's captions are by the COCO Consortium (Lin et al. 2014, Chen et al. 2015), under CC BY 4.0. The photos "
        "are their owners', under Creative Commons licences, many of them non-commercial, so treat this model as for "
        "non-commercial use. Its word vectors come from SigLIP2, which is under Apache-2.0. The model-written captions "
        "and model-labelled word lists in scripts/starter/text are part of this project, and under Apache-2.0 too.",
        "other",
    ),
    "UCM-Captions": (
        "It knows aerial photos of 21 kinds. 55% of the test captions also occur in training, which flatters every "
        "score.",
        "The photos are by Yang and Newsam (2010) and in the public domain. The captions are by Qu et al. (2016), who "
        "state no licence.",
        "unknown",
    ),
}
STARTER_MEMORY = (
    "The memory holds features of training photos with model-labelled captions, which the full model wrote. "
    "It holds no photo and no caption of the data set."
)
DECODINGS = {"predictions.json": ("Own decoding", {}), "predictions_plain.json": ("Plain beam 3", PLAIN_SEARCH)}
FULL_MODEL_FILE = "predictions_full_model.json"
METRICS = ["bleu", "meteor", "rouge_l", "cider"]


def exact_pipeline(model: Any) -> Any:
    """int8 rounds differently from one processor to the next, and a card's captions should be the same on all."""
    return neighbourcap.pipeline(model, backbone_precision="float32")


def claim(folder: Path, fingerprints: dict[str, str]) -> None:
    """Predictions that are there already are kept, so they must be this model's."""
    file = folder / "fingerprints.json"
    if file.exists() and read_json(file) != fingerprints:
        sys.exit(f"{folder} holds another model's predictions. Remove it first.")
    write_json(file, fingerprints)


def scores_of(model: Any, test: Any, file: Path, options: dict[str, Any]) -> dict[str, Any]:
    if not file.exists():
        processes = Processes.alone(model.device)
        splits = cached_splits(model, test, None, processes)
        write_coco_results(file, predict(model, splits, processes, 32, **options).captions)
    references = {str(coco_id(name)): texts for name, texts in zip(test["image_id"], test["captions"], strict=True)}
    captions = captions_by_id(read_predictions(file))
    return neighbourcap.score_captions(captions, references, metrics=METRICS, bootstrap=True)


def training_of(run: Path, with_settings: bool) -> str:
    lines = []
    for stage in (folder for folder in (run / FIRST_STAGE_FOLDER, run) if folder.is_dir()):
        args = neighbourcap.CaptionTrainingArguments(**read_json(stage / ARGUMENTS_FILE))
        state = read_state(stage)
        lines.append(f"- {card.code(run.name)}: {card.training_summary(args, state)}, to {state.best_cider:.1f} CIDEr.")
        if with_settings:
            lines.append(f"\n{card.settings_block(neighbourcap.pipeline(stage).model.config, args)}\n")
    return "\n".join(lines).rstrip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--data_name", choices=CREDITS, default="Flickr8k")
    parser.add_argument("--model", action="append", required=True, help="repeat it for an ensemble")
    parser.add_argument("--made_from", type=Path, help="the run that the starter model was made from")
    parser.add_argument("--hardware", required=True, help="what it was trained on")
    parser.add_argument("--trained_on", default="the training split alone")
    parser.add_argument("--output_dir", type=Path, required=True)
    args = parser.parse_args()
    pipe, test = exact_pipeline(args.model), neighbourcap.load_captions(args.data)["test"]
    claim(args.output_dir, pipe.fingerprints())
    columns = {
        heading: scores_of(pipe.model, test, args.output_dir / name, options)
        for name, (heading, options) in DECODINGS.items()
    }
    own, name = columns["Own decoding"], args.output_dir.name
    low, high = own["intervals"]["cider"]
    scores = (
        f"On the {own['images']} test images of {args.data_name}, with the backbone in float32. The model's own "
        f"decoding uses its memory and any check of words, and only plain beam search compares with the papers.\n\n"
        f"{card.score_table(columns)}\n\n"
        f"The 95% interval of the first CIDEr is {low:.1f} to {high:.1f}. To check a column:\n\n```bash\n"
        + "".join(f"neighbourcap score {file} --references DATA\n" for file in DECODINGS)
        + "```"
    )
    if args.made_from:
        # So that only the shrinking differs.
        decoding = {name: pipe.model.setting(name) for name in (*PLAIN_SEARCH, "borrowed_captions")}
        full = scores_of(exact_pipeline(args.made_from).model, test, args.output_dir / FULL_MODEL_FILE, decoding)
        scores += f"\n\nThe full model that it was made from scores {full['cider']:.2f} CIDEr with the same decoding."
    runs = [args.made_from] if args.made_from else [*map(Path, args.model)]
    members = f"Its members are {', '.join(card.code(str(run)) for run in runs)}.\n\n" if len(runs) > 1 else ""
    runs = [run for run in runs if run.parent not in runs]  # a run's lines cover its first stage
    training = members + (
        f"On {args.trained_on}, with {args.hardware}. Times leave out feature extraction, and CIDEr is on "
        "validation at beam 3.\n\n" + "\n".join(training_of(run, with_settings=not members) for run in runs)
    )
    world, *terms = CREDITS[args.data_name]
    limits = [world, STARTER_MEMORY if args.made_from else card.MEMORY_LIMIT]
    location = name if args.made_from else f"runs/{name}"
    text = card.Card(name, location, args.data_name, "test", own, scores, training, limits, *terms).text(pipe.model)
    write_text(args.output_dir / CARD_FILE, text)
    print(json.dumps(columns, indent=2))


if __name__ == "__main__":
    main()
