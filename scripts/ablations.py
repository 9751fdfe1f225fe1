"""Do neighbours help? Trains each row on the photos for equally many steps, and prints a table of docs/results.md.

Run it again to go on. Several copies with one --output_dir share the rows among them.
"""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

import neighbourcap
from neighbourcap.captioning.evaluation import cached_splits, predict
from neighbourcap.data.processes import Processes
from neighbourcap.models.search.search import PLAIN_SEARCH
from neighbourcap.storage import read_json, write_json
from neighbourcap.training.run_folder import SCORES_FILE

SHARED = {"node_size": 256, "hidden_size": 320, "dropout": 0.2, "region_dropout": 0.15, "regions_per_neighbour": 1}
SHARED |= {"label_smoothing_factor": 0, "sentence_case": True, "max_subwords": 300, "neighbour_caption_tokens": 12}
SHARED |= {"text_share": 0, "save_steps": 100, "save_total_limit": 1}
SCST = {"scst_temperature": 0.5, "learning_rate": 3e-5, "sentence_case": True}
STAGES = ("xe", "scst")


class Row(NamedTuple):
    title: str
    settings: dict[str, Any]
    reads_text: bool = True  # whether its memory holds the captions without photos
    model_of: str | None = None  # the row whose model it uses
    decoding: dict[str, Any] = PLAIN_SEARCH
    neighbours: int | None = None  # how many it reads when it captions, if not as many as in training


AIA = {"refiner": "aia", "num_neighbours": 6, "captions_per_neighbour": 2, "regions_per_neighbour": 5}
POINTER = AIA | {"num_neighbours": 9, "captions_per_neighbour": 5, "neighbour_pointer": True}
ROWS = {
    "alone": Row("The decoder alone", {}),
    "aia": Row("With AiA, reading the photos and the text", AIA),
    "aia-photos": Row("With AiA, reading only the photos", AIA, reads_text=False),
    "pointer": Row("With AiA and the neighbour pointer, reading the photos and the text", POINTER),
    "pointer-20": Row("The same model, reading 20 neighbours and not 9", {}, model_of="pointer", neighbours=20),
    "decoding": Row("No AiA, but decoding with the photos and the text", {}, model_of="alone", decoding={}),
}
BASELINE = "alone"


def trained(name: str, stage: str, data: Any, args: argparse.Namespace) -> Any:
    row, folder = ROWS[name], args.output_dir / name / stage
    if not (folder / SCORES_FILE).exists():
        if stage == "xe":
            settings = SHARED | row.settings | dict(args.set) | {"max_steps": args.steps}
            config, training = neighbourcap.load_recipe(args.recipe, output_dir=folder, **settings)
        else:
            settings = SCST | {"model_name_or_path": folder.parent / "xe", "max_steps": args.scst_steps}
            config, training = None, neighbourcap.load_recipe("scst", output_dir=folder, **settings)[1]
        text = args.text if row.reads_text and stage == "xe" else None
        # Without validation the last step is kept, so that every row has had equally many.
        neighbourcap.CaptionTrainer(config, training, data["train"], text=text).train(resume_from_checkpoint=True)
    return neighbourcap.pipeline(folder).model


def fill_in(name: str, data: Any, args: argparse.Namespace) -> None:
    row = ROWS[name]
    owner = row.model_of or name
    with suppress(Timeout), FileLock(args.output_dir / f".{owner}.lock").acquire(blocking=False):  # another copy's
        for stage in STAGES:
            if not (file := args.output_dir / args.split / f"{name}-{stage}.json").exists():
                model = trained(owner, stage, data, args)
                model.config.num_neighbours = row.neighbours or model.config.num_neighbours
                processes = Processes.alone(model.device)
                splits = cached_splits(model, data[args.split], None, processes)
                write_json(file, predict(model, splits, processes, 50, **row.decoding).captions)


def table(scored: Any, folder: Path) -> str:
    references = dict(zip(scored["image_id"], scored["captions"], strict=True))
    lines = [["Row", "After XE", "Difference", "After SCST", "Difference"], ["---"] * 5]
    for name in (name for name in ROWS if (folder / f"{name}-{STAGES[-1]}.json").exists()):
        cells = [ROWS[name].title]
        for stage in STAGES:
            own, baseline = (read_json(folder / f"{each}-{stage}.json") for each in (name, BASELINE))
            cider = neighbourcap.compare_captions(own, baseline, references, metrics=["cider"])["cider"]
            difference = "{:+.1f} ({:+.1f} to {:+.1f})".format(cider["difference"], *cider["interval"])
            cells += [f"{cider['score']:.1f}", "" if name == BASELINE else difference]
        lines.append(cells)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--text", required=True, help="captions without photos, for the memory")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--split", default="validation")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--scst_steps", type=int, default=150)
    parser.add_argument("--recipe", default="default", help="what the rows don't set themselves")
    parser.add_argument("--set", nargs="*", type=setting, default=[], metavar="NAME=VALUE", help="for every row")
    parser.add_argument("--only", nargs="*", choices=ROWS, default=list(ROWS), help="rows to train, besides the first")
    args = parser.parse_args()
    plan = {"steps": [args.steps, args.scst_steps], "recipe": args.recipe, "set": dict(args.set)}
    if (plan_file := args.output_dir / "plan.json").exists() and read_json(plan_file) != plan:
        parser.error(f"{args.output_dir} was begun with {read_json(plan_file)}. Choose another --output_dir.")
    write_json(plan_file, plan)
    data = neighbourcap.load_captions(args.data)
    for name in dict.fromkeys([BASELINE, *args.only]):
        fill_in(name, data, args)
    print(table(data[args.split], args.output_dir / args.split))


if __name__ == "__main__":
    main()
