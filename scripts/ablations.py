"""Do the papers' ideas help? Trains each row for equally many steps, and prints the table of docs/results.md.

Run it again to go on. Several copies with one --output_dir share the rows among them.
"""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

import neighbourcap
from neighbourcap.data.processes import Processes
from neighbourcap.decoding.search import PLAIN_SEARCH
from neighbourcap.inference.evaluation import cached_splits, predict
from neighbourcap.storage import read_json, write_json
from neighbourcap.training.run_folder import SCORES_FILE

SPLITS = ("validation", "test")
CAPTIONS_FILE = "captions.json"
SHARED = {"node_size": 256, "hidden_size": 320, "num_evaluations": 1, "metrics": "cider", "save_total_limit": 1}
SHARED |= {"dropout": 0.25, "save_steps": 250, "per_device_eval_batch_size": 100, **PLAIN_SEARCH}
WIDTHS = ("node_size", "hidden_size", "embedding_size", "attention_size")
ALONE = {"refiner": None, "num_neighbours": 0}
AIA = {"refiner": "aia", "num_neighbours": 5}
UPDOWN = {"decoder_type": "updown"}
ATTRIBUTE = {"family": "attribute", "pooled_in_every_region": True}


class Row(NamedTuple):
    title: str
    baseline: str | None
    settings: dict[str, Any]


ROWS = {
    "fc": Row("FC", None, {"decoder_type": "fc"} | ALONE),
    "fc-aia": Row("FC with AiA", "fc", {"decoder_type": "fc"} | AIA),
    "updown": Row("UpDown", None, UPDOWN | ALONE),
    "updown-aia": Row("UpDown with AiA", "updown", UPDOWN | AIA),
    "aoa": Row("AoA", None, {"decoder_type": "aoa"} | ALONE),
    "aoa-aia": Row("AoA with AiA", "aoa", {"decoder_type": "aoa"} | AIA),
    "images-only": Row("The neighbours' images only", "updown-aia", UPDOWN | AIA | {"captions_per_neighbour": 0}),
    "1-neighbour": Row("1 neighbour", "updown-aia", UPDOWN | AIA | {"num_neighbours": 1}),
    "9-neighbours": Row("9 neighbours", "updown-aia", UPDOWN | AIA | {"num_neighbours": 9}),
    "max": Row("Max in place of the gate", "updown-aia", UPDOWN | AIA | {"refiner_aggregation": "max"}),
    "regions": Row("Attribute model: regions", None, ATTRIBUTE | ALONE | {"attribute_variant": "regions"}),
    "attributes": Row(
        "Attribute model: attributes", "regions", ATTRIBUTE | ALONE | {"attribute_variant": "attributes"}
    ),
    "full": Row("Attribute model: full", "regions", ATTRIBUTE | ALONE),
    "full-aia": Row("Attribute model: full with AiA", "full", ATTRIBUTE | AIA),
    "default": Row("The `default` model without its memory", None, {}),
    "default-memory": Row("The `default` model with its memory", "default", {}),
}


def trained(name: str, data: Any, args: argparse.Namespace) -> Any:
    """The two rows of the default model share one run, in its own sizes, and differ in decoding."""
    folder = args.output_dir / name.removesuffix("-memory")
    settings = SHARED | dict(args.set) | ROWS[name].settings
    if not ROWS[name].settings:
        settings = {key: value for key, value in settings.items() if key not in WIDTHS}
    config, training = neighbourcap.load_recipe(args.recipe, output_dir=folder, max_steps=args.steps, **settings)
    if not (folder / SCORES_FILE).exists():
        # Without validation the last step is kept, so that every row has had equally many.
        neighbourcap.CaptionTrainer(config, training, data["train"]).train(resume_from_checkpoint=True)
    return neighbourcap.pipeline(folder).model


def fill_in(name: str, data: Any, args: argparse.Namespace) -> None:
    file = args.output_dir / name / CAPTIONS_FILE
    lock = FileLock(args.output_dir / f".{name.removesuffix('-memory')}.lock")
    with suppress(Timeout), lock.acquire(blocking=False):  # another copy is at it
        if file.exists():
            return
        model, decoding = trained(name, data, args), dict.fromkeys(PLAIN_SEARCH, name == "default-memory")
        processes, captions = Processes.alone(model.device), {}
        for split in SPLITS:
            splits = cached_splits(model, data[split], None, processes)
            captions[split] = predict(model, splits, processes, 100, **decoding).captions
        write_json(file, captions)


def table(data: Any, folder: Path) -> str:
    captions = {name: read_json(file) for name in ROWS if (file := folder / name / CAPTIONS_FILE).exists()}
    lines = [["Row", "Baseline", "Validation", "Difference", "Test", "Difference"], ["---"] * 6]
    for name in captions:
        row = ROWS[name]
        cells = [row.title, ROWS[row.baseline].title if row.baseline else ""]
        for split in SPLITS:
            own, references = (
                captions[name][split],
                dict(zip(data[split]["image_id"], data[split]["captions"], strict=True)),
            )
            if row.baseline not in captions:
                cells += [f"{neighbourcap.score_captions(own, references, metrics=['cider'])['cider']:.1f}", ""]
                continue
            cider = neighbourcap.compare_captions(own, captions[row.baseline][split], references, metrics=["cider"])[
                "cider"
            ]
            cells += [
                f"{cider['score']:.1f}",
                "{:+.1f} ({:+.1f} to {:+.1f})".format(cider["difference"], *cider["interval"]),
            ]
        lines.append(cells)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--recipe", default="default", help="what the rows don't set themselves")
    parser.add_argument("--set", nargs="*", type=setting, default=[], metavar="NAME=VALUE", help="for every row")
    parser.add_argument("--only", nargs="*", choices=ROWS, default=list(ROWS), help="the rows to train")
    parser.add_argument("--no_table", action="store_true")
    args = parser.parse_args()
    plan, plan_file = {"steps": args.steps, "recipe": args.recipe}, args.output_dir / "plan.json"
    plan |= {"set": dict(args.set)} if args.set else {}
    if plan_file.exists() and read_json(plan_file) != plan:
        parser.error(f"{args.output_dir} was begun with {read_json(plan_file)}. Choose another --output_dir.")
    write_json(plan_file, plan)
    data = neighbourcap.load_captions(args.data)
    for name in args.only:
        fill_in(name, data, args)
    if not args.no_table:
        print(table(data, args.output_dir))


if __name__ == "__main__":
    main()
