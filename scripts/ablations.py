"""Both papers' own comparisons: trains each row by cross-entropy (XE) and then by SCST, and prints the table.

Run it again to go on. The models are small enough for a CPU unless --full is given. docs/papers.md has the findings.
"""

import argparse
import gzip
import json
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from datasets import concatenate_datasets
from workloads.probes import probed

import neighbourcap
from neighbourcap.captioning.evaluation import cached_splits, predict
from neighbourcap.data.collator import Collator
from neighbourcap.data.neighbours import remember
from neighbourcap.data.processes import Processes
from neighbourcap.models.ensemble import load_captioner
from neighbourcap.models.search.search import PLAIN_SEARCH
from neighbourcap.storage import atomic_path, read_json, write_json
from neighbourcap.text.caption_encoder import IGNORED_LABEL
from neighbourcap.training.run_folder import SCORES_FILE

STAGES = ("xe", "scst")
RESAMPLES, BATCH = 2000, 50

# What changes from the papers' recipes. Without the norm and the encoder's lower rate, the refiner ends up constant.
SMALL = {"backbone": "google/siglip2-base-patch16-224", "image_processing": {}, "region_grid": 4}
SMALL |= {"pooled_region": False, "standardise_regions": True, "region_norm": True, "regions_per_neighbour": 4}
SMALL |= {"embedding_size": 128, "hidden_size": 192, "attention_size": 64, "share_embeddings": True, "dropout": 0.1}
SMALL |= {"global_batch_size": 16, "num_train_epochs": 5, "learning_rate": 4e-3, "encoder_learning_rate": 1e-3}
SMALL |= {"lr_scheduler_type": "linear", "warmup_ratio": 0.03}
SMALL_FIRST = SMALL | {"node_size": 64, "refiner_heads": 2, "neighbour_caption_tokens": 12}
SMALL_SCST = {"global_batch_size": 32, "per_device_train_batch_size": 32, "num_train_epochs": 0.5}
SMALL_SCST |= {"learning_rate": 4e-4, "encoder_learning_rate": 1e-4, "lr_scheduler_type": "linear"}
SMALL_SCST |= {"scst_temperature": 0.5}  # so young a model gets worse at a temperature of 1


class Row(NamedTuple):
    recipe: str
    against: tuple[str, ...] = ()
    seeds: int = 1
    settings: dict[str, Any] = {}  # noqa: RUF012
    stages: tuple[str, ...] = STAGES
    probes: tuple[str, ...] = ()
    model_of: str | None = None  # the row whose models it uses
    decoding: dict[str, Any] = {}  # noqa: RUF012


XE, LAYER, ONE = ("xe",), {"refiner_norm": "layer"}, {"num_neighbours": 1}
WIDE = {"num_beams": 10}
CONSENSUS = WIDE | {"consensus": True}
ROWS = {
    "fc": Row("paper-fc", seeds=3),
    "fc-projected": Row("paper-updown", ("fc",), 3, {"decoder_type": "fc"}),  # fc-aia without its refiner
    "fc-aia": Row("paper-fc-aia", ("fc", "fc-projected"), 3),
    "fc-aia-random": Row("paper-fc-aia", ("fc-aia",), 3, stages=XE, probes=("random",)),
    "fc-aia-swapped": Row("paper-fc-aia", ("fc-aia",), 3, stages=XE, probes=("random",), model_of="fc-aia"),
    "fc-aia-wide": Row("paper-fc-aia", ("fc-aia",), 3, stages=XE, model_of="fc-aia", decoding=WIDE),
    "fc-aia-consensus": Row("paper-fc-aia", ("fc-aia",), 3, stages=XE, model_of="fc-aia", decoding=CONSENSUS),
    "fc-aia-told": Row("paper-fc-aia", ("fc-aia",), 1, ONE, XE, ("itself",)),
    "fc-layer": Row("paper-fc-aia", ("fc-projected",), 1, LAYER, XE),
    "fc-layer-swapped": Row("paper-fc-aia", ("fc-layer",), stages=XE, probes=("random",), model_of="fc-layer"),
    "fc-open": Row("paper-fc-aia", ("fc-projected",), 1, LAYER, XE, ("open",)),
    "fc-open-swapped": Row("paper-fc-aia", ("fc-open",), stages=XE, probes=("open", "random"), model_of="fc-open"),
    "fc-open-told": Row("paper-fc-aia", ("fc-projected",), 1, LAYER | ONE, XE, ("open", "itself")),
    "updown": Row("paper-updown"),
    "updown-aia": Row("paper-updown-aia", ("updown",)),
    "regions": Row("paper-attribute", seeds=3, settings={"attribute_variant": "regions"}, stages=XE),
    "attributes": Row("paper-attribute", ("regions",), 3, {"attribute_variant": "attributes"}, XE),
    "full": Row("paper-attribute", ("regions", "attributes"), 3, stages=XE),
}


def settings_of(row: Row, stage: str, args: argparse.Namespace) -> dict[str, Any]:
    if stage == "scst":
        return ({} if args.full else SMALL_SCST) | dict(args.set_scst)
    small = {} if args.full else SMALL if row.recipe == "paper-attribute" else SMALL_FIRST
    if row.recipe == "paper-fc":  # it reads the regions as they are
        small = {name: value for name, value in small.items() if name != "node_size"}
    if not row.recipe.endswith("-aia"):
        small = {name: value for name, value in small.items() if not name.startswith("refiner_")}
    return small | row.settings | dict(args.set)


def trained(name: str, seed: int, stage: str, data: Any, args: argparse.Namespace) -> Any:
    row, folder = ROWS[name], args.output_dir / f"{name}-{seed}" / stage
    if not (folder / SCORES_FILE).exists():
        settings = {"output_dir": folder, "seed": seed, "save_total_limit": 1} | settings_of(row, stage, args)
        if stage == "xe":
            config, training = neighbourcap.load_recipe(row.recipe, **settings)
        else:
            trained(name, seed, "xe", data, args)
            start = {"model_name_or_path": folder.parent / "xe"}
            config, training = None, neighbourcap.load_recipe("paper-scst", **start | settings)[1]
        # The small runs keep their last step, so that every row has had equally many and validation chooses nothing.
        validation = data["validation"] if args.full else None
        with probed(row.probes):
            trainer = neighbourcap.CaptionTrainer(config, training, data["train"], validation)
            trainer.train(resume_from_checkpoint=True)
    return load_captioner(folder)


def captions_file(name: str, seed: int, stage: str, args: argparse.Namespace) -> Path:
    return args.results / f"{name}-{seed}-{stage}.json.gz"


def held_out(data: Any, args: argparse.Namespace) -> Any:
    return concatenate_datasets([data[split] for split in args.splits])


@torch.no_grad()
def held_out_loss(model: Any, split: Any) -> float:
    """The cross-entropy for each word of people's captions, which is far less noisy than CIDEr."""
    collator, rng, total, words = Collator(model, split, 0, 0), np.random.default_rng(0), 0.0, 0
    for start in range(0, len(split), BATCH):
        rows = range(len(split))[start : start + BATCH]
        inputs = collator.images(rows, rng) | collator.captions(collator.references(rows), 5, rng)
        count = int((inputs["labels"][:, 1:] != IGNORED_LABEL).sum())
        total, words = total + count * float(model.eval()(**inputs, output_logits=False).loss), words + count
    return total / words


def fill_in(name: str, seed: int, data: Any, args: argparse.Namespace) -> None:
    row = ROWS[name]
    for stage in (stage for stage in row.stages if stage in args.stages):
        if not (file := captions_file(name, seed, stage, args)).exists():
            began = time.process_time()
            model = trained(row.model_of or name, seed, stage, data, args)
            processes = Processes.alone(model=model)
            splits = cached_splits(model.to(processes.device), held_out(data, args), None, processes)
            if "itself" in row.probes:
                model.memory = remember(model.memory, splits[0], args.output_dir / f"{name}-{seed}" / "told")
            with probed(row.probes):
                captions = predict(model, splits, processes, BATCH, **PLAIN_SEARCH | row.decoding).captions
                loss = round(held_out_loss(model, splits[0]), 4)
            content = {"cpu_seconds": round(time.process_time() - began), "loss": loss, "captions": captions}
            with atomic_path(file) as partial:
                partial.write_bytes(gzip.compress(json.dumps(content).encode(), mtime=0))


def finished(name: str, stage: str, args: argparse.Namespace) -> dict[int, dict[str, Any]]:
    files = {seed: captions_file(name, seed, stage, args) for seed in range(1, ROWS[name].seeds + 1)}
    return {seed: json.loads(gzip.decompress(file.read_bytes())) for seed, file in files.items() if file.exists()}


def ciders(runs: dict[int, dict[str, Any]], references: dict[str, Any]) -> dict[int, np.ndarray]:
    """For each seed, every photo's CIDEr."""
    found = {}
    for seed, run in runs.items():
        each = neighbourcap.score_captions(run["captions"], references, metrics=["cider"], per_image=True)["per_image"]
        found[seed] = np.array([each[image]["cider"] for image in sorted(each)])
    return found


def difference(own: dict[int, np.ndarray], other: dict[int, np.ndarray]) -> dict[str, Any]:
    """The interval is a paired bootstrap over the photos, of their differences averaged over the shared seeds."""
    by_seed, rng = np.array([own[seed] - other[seed] for seed in own if seed in other]), np.random.default_rng(0)
    gaps = by_seed.mean(0)
    interval = np.percentile([rng.choice(gaps, len(gaps)).mean() for _ in range(RESAMPLES)], [2.5, 97.5])
    return {"difference": rounded(gaps.mean()), "interval": rounded(interval), "seeds": rounded(by_seed.mean(1))}


def rounded(values: Any) -> Any:
    return np.round(values, 2).tolist()


def all_scores(scored: Any, args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    references = dict(zip(map(str, scored["image_id"]), scored["captions"], strict=True))
    runs = {(name, stage): finished(name, stage, args) for name in ROWS for stage in STAGES}
    each = {key: ciders(own, references) for key, own in runs.items()}
    scores: dict[str, dict[str, Any]] = {}
    for (name, stage), own in each.items():
        if seeds := [photos.mean() for photos in own.values()]:
            others = [other for other in ROWS[name].against if own.keys() & each[other, stage].keys()]
            against = {other: difference(own, each[other, stage]) for other in others}
            losses = [run["loss"] for run in runs[name, stage].values()]
            result = {"cider": rounded(np.mean(seeds)), "seeds": rounded(seeds), "losses": losses, "against": against}
            scores.setdefault(name, {})[stage] = result
    return scores


def table(scores: dict[str, dict[str, Any]]) -> str:
    lines = [["Row", "Stage", "CIDEr", "Each seed", "Loss", "Differences, with 95% intervals"], ["---"] * 6]
    for name, stages in scores.items():
        for stage, own in stages.items():
            gaps = (
                "{:+.1f} ({:+.1f} to {:+.1f}) to {}".format(gap["difference"], *gap["interval"], other)
                for other, gap in own["against"].items()
            )
            seeds = ", ".join(f"{seed:.1f}" for seed in own["seeds"])
            lines.append([name, stage, f"{own['cider']:.1f}", seeds, f"{np.mean(own['losses']):.3f}", "; ".join(gaps)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="such as Karpathy's dataset_coco.json")
    parser.add_argument("--output_dir", type=Path, required=True, help="for the models")
    parser.add_argument("--results", type=Path, help="for the captions and scores; by default OUTPUT_DIR/results")
    parser.add_argument("--image_dir", help="the photos' folder, if they aren't with the annotations")
    parser.add_argument("--features", help="bottom-up regions, which the first paper's rows read with --full")
    parser.add_argument("--full", action="store_true", help="the papers' own sizes and schedules")
    parser.add_argument("--only", nargs="*", choices=ROWS, default=list(ROWS), help="the rows to train")
    parser.add_argument("--seeds", type=int, default=3, help="the most for any row")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--splits", nargs="+", help="what is scored: test with --full, or else validation and test")
    for flag, stage in (("--set", "XE"), ("--set_scst", "SCST")):
        parser.add_argument(flag, nargs="*", type=setting, default=[], metavar="NAME=VALUE", help=f"for all {stage}")
    args = parser.parse_args()
    args.results = args.results or args.output_dir / "results"
    args.splits = args.splits or (["test"] if args.full else ["validation", "test"])
    plan = {"full": args.full, "splits": args.splits, "set": dict(args.set), "set_scst": dict(args.set_scst)}
    for plan_file in (args.output_dir / "plan.json", args.results / "plan.json"):
        if plan_file.exists() and read_json(plan_file) != plan:
            parser.error(f"{plan_file.parent} was begun with {read_json(plan_file)}. Choose another folder.")
    for folder in (args.output_dir, args.results):
        write_json(folder / "plan.json", plan)

    photos = neighbourcap.load_captions(args.data, image_dir=args.image_dir)
    regions = neighbourcap.load_captions(args.data, features=args.features) if args.features else photos
    for seed in range(1, args.seeds + 1):  # so that every row has a figure before any has two
        for name in (name for name in args.only if seed <= ROWS[name].seeds):
            fill_in(name, seed, photos if ROWS[name].recipe == "paper-attribute" else regions, args)
    write_json(args.results / "scores.json", scores := all_scores(held_out(photos, args), args))
    print(table(scores))


if __name__ == "__main__":
    main()
