"""The model card, from what the run measured."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ..metrics.scores import METRICS
from ..models.modeling_base import CaptionModel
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

{objective} on {data}: {images} images with {captions} captions, {steps} steps in {minutes:.1f} minutes
on {hardware}.{start}

![Training curves](curves.png)

<details><summary>Settings</summary>

```yaml
{settings}```

</details>

## Limits

- It knows the subjects, words and biases of its training captions. On other photos it still writes a fluent
  caption, which may be wrong.
- It may guess gender or age from appearance, and it can't read text or count reliably.
- The terms of the training data and of the backbone apply.{memory_limit}
"""


@dataclass
class DataFacts:
    name: str
    images: int
    captions: int


def model_card(
    model: CaptionModel,
    args: CaptionTrainingArguments,
    state: TrainerState,
    data: DataFacts,
    scores: dict[str, Any],
    repo_id: str | None,
) -> str:
    name = (repo_id or Path(args.output_dir).resolve().name).rpartition("/")[2]
    backbone = model.extractor.spec.backbone
    measured = {key: round(value, 2) for key, value in scores.items() if key in METRICS or key.startswith("attribute_")}
    metadata: dict[str, Any] = {"library_name": "transformers", "pipeline_tag": "image-to-text"}
    metadata["tags"] = ["image-captioning", "neighbourcap"]
    table = "The run had no validation split, so it has no scores."
    if measured:
        result = {
            "task": {"type": "image-to-text", "name": "Image captioning"},
            "dataset": {"type": data.name, "name": data.name, "split": "validation"},
            "metrics": [{"type": key, "value": value} for key, value in measured.items()],
        }
        metadata["model-index"] = [{"name": name, "results": [result]}]
        shown = measured | {f"{key} (%)": round(scores[key], 2) for key in ("distinct_captions", "dangling_endings")}
        table = (
            f"On {scores['images']} validation images, with the model's own decoding. Plain search with "
            f"{args.generation_num_beams} beams gives {state.best_cider or 0:.2f} CIDEr there, and chose the weights "
            f"(step {state.best_step}).\n\n| Score | Value |\n|---|---|\n"
        ) + "\n".join(f"| {key} | {value} |" for key, value in shown.items())
    settings = {key: getattr(model.config, key) for key in model.config.setting_types()}
    settings |= {"backbone": _public_name(backbone)}
    settings |= {key: value for key, value in args.to_dict().items() if key not in OPERATIONAL or key == "max_steps"}
    return _TEMPLATE.format(
        metadata=yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True),
        name=name,
        model_class=type(model).__name__,
        parameters=model.num_parameters() / 1e6,
        features=f"frozen `{_public_name(backbone)}` features" if backbone else model.extractor.spec.describe(),
        memory=f", and has a memory of {len(model.memory)} captioned images" if model.memory else "",
        location=repo_id or Path(args.output_dir).as_posix(),
        example="photo.jpg" if backbone else "regions.npy",
        scores=table,
        objective="Cross-entropy training" if args.objective == "xe" else "Self-critical training",
        data=data.name,
        images=data.images,
        captions=data.captions,
        steps=state.global_step,
        minutes=state.train_seconds / 60,
        hardware=f"{state.num_processes} {model.device.type.upper()} process{'es' * (state.num_processes > 1)}",
        start=f" It started from `{_public_name(args.model_name_or_path)}`." if args.model_name_or_path else "",
        settings=yaml.safe_dump(settings, sort_keys=False, allow_unicode=True),
        memory_limit="\n- The memory holds the training captions as text, and features of the photos."
        if model.memory
        else "",
    )


def _public_name(name: str | None) -> str | None:
    """A Hub id as it is, and a local folder without its path."""
    return Path(name).resolve().name if name and Path(name).exists() else name
