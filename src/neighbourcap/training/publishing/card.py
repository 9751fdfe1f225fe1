"""The model card and its curves, from what the run measured."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ...metrics.scores import METRICS
from ...models.stored_files import CARD_FILE, CURVES_FILE
from ...storage import atomic_path, write_text
from ..checkpoints import TrainerState
from ..plan.arguments import OPERATIONAL

MEMORY_LIMIT = "The memory holds the training captions as text, and features of the photos."
_TEMPLATE = Path(__file__).with_name("card_template.md")
_NO_TERMS = "Whoever trained this model hasn't stated the terms of its data."


@dataclass
class Card:
    """`results` are the scores that the Hub shows, on a split of the data. `scores` to `terms` are Markdown."""

    name: str
    location: str
    data: str
    split: str
    results: dict[str, Any]
    scores: str
    training: str
    limits: list[str]
    terms: str
    license: str

    def text(self, model: Any) -> str:
        metadata: dict[str, Any] = {"license": self.license, "library_name": "transformers"}
        metadata |= {"pipeline_tag": "image-to-text", "tags": ["image-captioning", "neighbourcap"]}
        if measured := _rounded_metrics(self.results):
            result = {
                "task": {"type": "image-to-text", "name": "Image captioning"},
                "dataset": {"type": _dataset_id(self.data), "name": self.data, "split": self.split},
                "metrics": [{"type": key, "value": value} for key, value in measured.items()],
            }
            metadata["model-index"] = [{"name": self.name, "results": [result]}]
        spec = model.extractors[0].spec
        held = "entries" if model.memory and len(model.memory.photos) < len(model.memory) else "captioned images"
        return _TEMPLATE.read_text(encoding="utf-8").format(
            card=self,
            metadata=_yaml(metadata),
            name=escaped(self.name),
            model_class=type(model).__name__,
            parameters=model.num_parameters() / 1e6,
            features=f"frozen {code(_public_name(spec.backbone))} features" if spec.backbone else spec.describe(),
            memory=f", and has a memory of {len(model.memory)} {held}" if model.memory else "",
            location=json.dumps(self.location, ensure_ascii=False).replace("`", r"\x60"),
            example="photo.jpg" if spec.backbone else "regions.npy",
            limits="".join(f"\n- {limit}" for limit in self.limits),
        )


def write_run_card(
    model: Any, args: Any, state: TrainerState, data: str, split: Any, text: Any, scores: dict[str, Any], publisher: Any
) -> None:
    folder, table = Path(args.output_dir), "The run had no validation split, so it has no scores."
    if _rounded_metrics(scores):
        table = (
            f"On {scores['images']} validation images, with the model's own decoding. Plain search with "
            f"{args.generation_num_beams} beams gives {state.best_cider or 0:.2f} CIDEr there, and chose the weights "
            f"(step {state.best_step}). {scores.get('verdict', '')}\n\n{score_table({'Value': scores})}"
        )
    hardware = f"{state.num_processes} {model.device.type.upper()} process{'es' * (state.num_processes > 1)}"
    more = f", and {sum(map(len, text.values()))} captions without photos" if text else ""
    training = (
        f"{training_summary(args, state)} on {hardware}. The data is {escaped(data)}: {len(split)} images with "
        f"{sum(map(len, split.table['captions']))} captions{more}.\n\n![Training curves]({CURVES_FILE})\n\n"
    ) + settings_block(model.config, args)
    location = publisher.repo_id if publisher else folder.as_posix()
    name = location.rpartition("/")[2] if publisher else folder.resolve().name
    notes = [MEMORY_LIMIT] * bool(model.memory), escaped(args.data_terms or _NO_TERMS), args.license.lower()
    card = Card(name, location, data, "validation", scores, table, training, *notes)
    write_text(folder / CARD_FILE, card.text(model))
    _plot_curves(state.log_history, folder / CURVES_FILE)


def score_table(columns: dict[str, dict[str, Any]]) -> str:
    """From each column's heading to its scores."""
    labels = {key: key for key in _rounded_metrics(next(iter(columns.values())))}
    labels |= {key: f"{key} (%)" for key in ("distinct_captions", "dangling_endings")}
    rows = [["Score", *columns], ["---"] * (len(columns) + 1)]
    rows += [[label, *(f"{scores[key]:.2f}" for scores in columns.values())] for key, label in labels.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def training_summary(args: Any, state: TrainerState) -> str:
    objective = "Cross-entropy training" if args.objective == "xe" else "Self-critical training"
    start = f" from {code(_public_name(args.model_name_or_path))}" if args.model_name_or_path else ""
    optimiser = f" with {escaped(state.optimizer)}" if state.optimizer else ""
    return f"{objective}{start}{optimiser}, {state.global_step} steps in {state.train_seconds / 60:.1f} minutes"


def settings_block(config: Any, args: Any) -> str:
    settings = {key: getattr(config, key) for key in config.setting_types()}
    settings |= {"backbone": config.backbone and _public_name(config.backbone)}
    settings |= {key: value for key, value in args.to_dict().items() if key not in OPERATIONAL or key == "max_steps"}
    return f"<details><summary>Settings</summary>\n\n```yaml\n{_yaml(settings)}```\n\n</details>"


def escaped(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"[\\`*_\[\]<>&#|~$]", r"\\\g<0>", " ".join(text.split()))


def code(text: str) -> str:
    return escaped(text) if "`" in text else f"`{text}`"


def _public_name(name: str) -> str:
    """A Hub id as it is, and a local folder without its path."""
    return " ".join((Path(name).resolve().name if Path(name).exists() else name).split())


def _dataset_id(name: str) -> str:
    """A Hub id as it is, and any other name in the letters that an id may have."""
    is_id = re.fullmatch(r"\w[\w-]*/\w[\w.-]*", name, re.ASCII)
    return name if is_id else "-".join(re.findall(r"[a-z0-9]+", name.lower()[:90])) or "custom"


def _yaml(values: dict[str, Any]) -> str:
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, width=math.inf)


def _rounded_metrics(scores: dict[str, Any]) -> dict[str, float]:
    measured = [key for key in scores if key in METRICS or re.search("_(precision|recall|f1)", key)]
    return {key: round(scores[key], 2) for key in measured}


def _plot_curves(history: list[dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    names = sorted({name for row in history for name in row if name.endswith(("loss", "reward", "eval_cider"))})
    figure = Figure(figsize=(4 * max(len(names), 1), 3))
    figure.subplots_adjust(left=0.75 / figure.get_figwidth(), right=0.98, bottom=0.16, top=0.9, wspace=0.25)
    for place, name in enumerate(names, start=1):
        steps, values = zip(*((row["step"], row[name]) for row in history if name in row), strict=True)
        title = "Validation CIDEr" if name == "eval_cider" else name.replace("_", " ").capitalize()
        axes = figure.add_subplot(1, len(names), place, title=title, xlabel="Step")
        axes.plot(steps, values, marker="o" if len(steps) < 40 else None, markersize=3)
        axes.grid(alpha=0.3)
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=100)
