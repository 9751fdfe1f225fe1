"""The model card, from what the run measured."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ..metrics.scores import METRICS
from ..models.captioner import Captioner
from .arguments import OPERATIONAL, CaptionTrainingArguments
from .checkpoints import TrainerState

_TEMPLATE = """---
{metadata}---

# {name}

An image captioner, `{model_class}` of the neighbourcap package, with {parameters:.1f} million trained parameters.
It reads {features}{memory}.

## Use

Install neighbourcap, then:

```python
import neighbourcap

captioner = neighbourcap.pipeline("{location}")
print(captioner("{example}")[0]["generated_text"])
```

## Scores

{scores}

## Training

{training}

## Limits

- It knows the subjects, words and biases of its training captions. On other photos it still writes a fluent
  caption, which may be wrong.
- It may guess gender or age from appearance, and it can't read text or count reliably.
- The terms of the training data and of the backbone apply.{limits}
"""
MEMORY_LIMIT = "The memory holds the training captions as text, and features of the photos."


@dataclass
class DataFacts:
    name: str
    images: int
    captions: int


@dataclass
class Card:
    """`results` are the scores that the Hub shows, on a split of the data. The three texts are Markdown."""

    name: str
    location: str
    data: str
    split: str
    results: dict[str, Any]
    scores: str
    training: str
    limits: list[str]

    def text(self, model: Captioner) -> str:
        metadata: dict[str, Any] = {"library_name": "transformers", "pipeline_tag": "image-to-text"}
        metadata["tags"] = ["image-captioning", "neighbourcap"]
        if measured := rounded_metrics(self.results):
            result = {
                "task": {"type": "image-to-text", "name": "Image captioning"},
                "dataset": {"type": self.data, "name": self.data, "split": self.split},
                "metrics": [{"type": key, "value": value} for key, value in measured.items()],
            }
            metadata["model-index"] = [{"name": self.name, "results": [result]}]
        spec, memory = model.members[0].extractor.spec, model.memory
        return _TEMPLATE.format(
            metadata=yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True),
            name=self.name,
            model_class=type(model).__name__,
            parameters=model.num_parameters() / 1e6,
            features=f"frozen `{_public_name(spec.backbone)}` features" if spec.backbone else spec.describe(),
            memory=f", and has a memory of {len(memory)} captioned images" if memory else "",
            location=self.location,
            example="photo.jpg" if spec.backbone else "regions.npy",
            scores=self.scores,
            training=self.training,
            limits="".join(f"\n- {limit}" for limit in self.limits),
        )


def rounded_metrics(scores: dict[str, Any]) -> dict[str, float]:
    return {key: round(value, 2) for key, value in scores.items() if key in METRICS or key.startswith("attribute_")}


def score_table(columns: dict[str, dict[str, Any]]) -> str:
    """From each column's heading to its scores."""
    shares = ("distinct_captions", "dangling_endings")
    labels = {key: key for key in rounded_metrics(next(iter(columns.values())))} | {key: f"{key} (%)" for key in shares}
    rows = [["Score", *columns], ["---"] * (len(columns) + 1)]
    rows += [[label, *(f"{scores[key]:.2f}" for scores in columns.values())] for key, label in labels.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def training_summary(args: CaptionTrainingArguments, state: TrainerState) -> str:
    objective = "Cross-entropy training" if args.objective == "xe" else "Self-critical training"
    start = f" from `{_public_name(args.model_name_or_path)}`" if args.model_name_or_path else ""
    return f"{objective}{start}, {state.global_step} steps in {state.train_seconds / 60:.1f} minutes"


def settings_block(config: Any, args: CaptionTrainingArguments) -> str:
    settings = {key: getattr(config, key) for key in config.setting_types()}
    settings |= {"backbone": _public_name(config.backbone)}
    settings |= {key: value for key, value in args.to_dict().items() if key not in OPERATIONAL or key == "max_steps"}
    listed = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
    return f"<details><summary>Settings</summary>\n\n```yaml\n{listed}```\n\n</details>"


def model_card(
    model: Captioner,
    args: CaptionTrainingArguments,
    state: TrainerState,
    data: DataFacts,
    scores: dict[str, Any],
    repo_id: str | None,
) -> str:
    """The card of a run that has just ended."""
    table = "The run had no validation split, so it has no scores."
    if rounded_metrics(scores):
        table = (
            f"On {scores['images']} validation images, with the model's own decoding. Plain search with "
            f"{args.generation_num_beams} beams gives {state.best_cider or 0:.2f} CIDEr there, and chose the weights "
            f"(step {state.best_step}).\n\n{score_table({'Value': scores})}"
        )
    hardware = f"{state.num_processes} {model.device.type.upper()} process{'es' * (state.num_processes > 1)}"
    training = (
        f"{training_summary(args, state)} on {hardware}. The data is {data.name}: {data.images} images with "
        f"{data.captions} captions.\n\n![Training curves](curves.png)\n\n{settings_block(model.config, args)}"
    )
    name = (repo_id or Path(args.output_dir).resolve().name).rpartition("/")[2]
    location, limits = repo_id or Path(args.output_dir).as_posix(), [MEMORY_LIMIT] * bool(model.memory)
    return Card(name, location, data.name, "validation", scores, table, training, limits).text(model)


def _public_name(name: str | None) -> str | None:
    """A Hub id as it is, and a local folder without its path."""
    return Path(name).resolve().name if name and Path(name).exists() else name
