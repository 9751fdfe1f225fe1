"""Make the starter model and the check of words, from COCO and the text in scripts/starter/text.

A run that was stopped goes on where it was when the same command is given again.
"""

import argparse
import logging
import time
from pathlib import Path
from typing import Any

from datasets import DatasetDict
from starter.make_check import make_check
from starter.plain_captions import plain_caption
from starter.scenes import decoder_text, written_scenes
from starter.shrink import shrink

import neighbourcap
from neighbourcap.data.text.reading import read_text
from neighbourcap.text.words import caption_words
from neighbourcap.training.plan.recipes import Stage
from neighbourcap.training.run_folder import SCORES_FILE
from neighbourcap.training.stages import FIRST_STAGE_FOLDER, run_stages

PACKAGE = Path(neighbourcap.__file__).parent
STEPS = ("check", "xe", "scst", "shrink")


def train(recipe: str, folder: Path, data: DatasetDict, coco_text: list[list[str]], **flags: Any) -> None:
    if (folder / SCORES_FILE).exists():
        return
    plain = data["train"].map(lambda own: {"captions": list(map(plain_caption, own))}, input_columns="captions")
    flags |= {"output_dir": str(folder), "resume_from_checkpoint": True}
    splits = DatasetDict(train=plain, validation=data["validation"])
    run_stages([Stage(recipe, flags)], splits, "COCO", decoder_text(coco_text, written_scenes()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="photos of COCO with their captions, in a training and a validation split")
    parser.add_argument("text", help="the captions of COCO's other training photos")
    parser.add_argument("--run", type=Path, default=Path("runs/starter"), help="the folder for the full model")
    parser.add_argument("--only", choices=STEPS, action="append", help="run only this step")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("neighbourcap").setLevel(logging.INFO)
    data, coco_text = neighbourcap.load_captions(args.data), list(read_text(args.text).values())
    scenes = [*coco_text, *(own for split in data.values() for own in split["captions"])]
    cocos_own = {tuple(caption_words(text)) for own in scenes for text in own}  # the package holds none of these
    first = args.run / FIRST_STAGE_FOLDER
    for step in args.only or STEPS:
        began = time.perf_counter(), time.process_time()
        if step == "check":
            make_check(data["train"], coco_text, cocos_own, PACKAGE / "checking/check.safetensors")
        elif step == "xe":
            train(
                "everyday", first, data, coco_text, max_steps=1400, num_neighbours=0, word_check=False, save_steps=200
            )
        elif step == "scst":
            train("everyday-scst", args.run, data, coco_text, max_steps=400, model_name_or_path=str(first))
        else:
            shrink(args.run, data["train"], cocos_own, PACKAGE / "starter")
        wall, processor = (time.perf_counter() - began[0]) / 60, (time.process_time() - began[1]) / 60
        print(f"{step}: {wall:.1f} minutes, and {processor:.1f} minutes of processor time", flush=True)


if __name__ == "__main__":
    main()
