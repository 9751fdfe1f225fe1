"""The settings of a training run."""

import math
import os
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from ...errors import SettingError, unknown_choice

_CHOICES = {
    "objective": ("xe", "scst"),
    "lr_scheduler_type": ("linear", "cosine", "constant", "step"),
    "scst_baseline": ("mean", "leave_one_out", "greedy"),
    "mixed_precision": ("auto", "no", "bf16", "fp16"),
}
_SHARES = (
    *("warmup_ratio", "label_smoothing_factor", "scheduled_sampling"),
    *("neighbour_dropout", "lr_decay_factor", "wanted_word_share"),
)
_MAY_BE_ZERO = (
    *_SHARES,
    "text_share",
    "truth_reward",
    "seed",
    "weight_decay",
    "max_grad_norm",
    "spare_neighbours",
    "warmup_steps",
    "learning_rate",
)


@dataclass
class CaptionTrainingArguments:
    """Names follow transformers' `TrainingArguments` where it has one. docs/training.md describes each."""

    output_dir: str
    overwrite_output_dir: bool = False
    resume_from_checkpoint: str | bool | None = None
    model_name_or_path: str | None = None
    replace_memory: bool = False
    seed: int = 42
    cache_dir: str | None = None
    strict: bool = False
    # Length
    max_steps: int | None = None
    num_train_epochs: float | None = None
    max_train_minutes: float | None = None
    early_stopping_patience: int | None = None
    # Batches
    per_device_train_batch_size: int = 16
    gradient_accumulation_steps: int = 1
    global_batch_size: int | None = None
    captions_per_image: int = 5
    typical_captions: int | None = None
    sentence_case: bool = False
    text_share: float | None = None
    wanted_word_share: float = 0.3
    spare_neighbours: int = 3
    neighbour_dropout: float = 0.1
    # Optimiser
    learning_rate: float = 2e-3
    encoder_learning_rate: float | None = None
    lr_scheduler_type: str = "linear"
    warmup_ratio: float = 0.02
    warmup_steps: int = 0
    lr_decay_factor: float = 0.8
    lr_decay_epochs: float = 3.0
    weight_decay: float = 0.05
    max_grad_norm: float = 1.0
    freeze_image_layers: bool = False
    mixed_precision: str = "auto"
    # Objective
    objective: str = "xe"
    label_smoothing_factor: float = 0.1
    scheduled_sampling: float = 0.0
    scst_baseline: str = "mean"
    scst_samples: int = 5
    scst_temperature: float = 1.0
    truth_reward: float = 0.0
    reward_function: str | None = None
    # Validation
    eval_steps: int | None = None
    num_evaluations: int = 6
    per_device_eval_batch_size: int = 32
    generation_num_beams: int | None = None  # None: the model's own, which is 3 for a new one
    metrics: list[str] = field(default_factory=lambda: ["bleu", "rouge_l", "cider"])
    # Output
    save_steps: int | None = None
    save_total_limit: int | None = 2
    logging_steps: int = 25
    report_to: list[str] = field(default_factory=list)
    disable_tqdm: bool = False
    push_to_hub: bool = False
    hub_model_id: str | None = None
    hub_private_repo: bool | None = None
    hub_token: str | None = field(default=None, repr=False)
    license: str = "unknown"
    data_terms: str | None = None

    # Not settings, but facts about every run, which transformers' callbacks ask for.
    metric_for_best_model, greater_is_better, load_best_model_at_end, eval_strategy = "cider", True, True, "steps"

    def __post_init__(self) -> None:
        from ...metrics.scores import check_metrics  # here, so that `train --help` doesn't wait for numpy

        for name in ("output_dir", "resume_from_checkpoint", "model_name_or_path", "cache_dir"):
            if isinstance(getattr(self, name), os.PathLike):
                setattr(self, name, os.fspath(getattr(self, name)))
        if self.max_steps == -1:  # transformers' way to say "not set"
            self.max_steps = None
        if isinstance(self.report_to, str):
            self.report_to = [self.report_to]
        self.report_to = [name for name in self.report_to or () if name != "none"]
        check_metrics(self.metrics)
        for name, allowed in _CHOICES.items():
            if getattr(self, name) not in allowed:
                raise unknown_choice(name, getattr(self, name), allowed)
        for name, value in asdict(self).items():
            if type(value) not in (int, float):
                continue
            if name in _SHARES and not 0 <= value <= 1:
                raise SettingError(f"{name} must be between 0 and 1, not {value}.")
            if not math.isfinite(value) or value < 0 or (value == 0 and name not in _MAY_BE_ZERO):
                raise SettingError(f"{name} must be {'0 or more' if name in _MAY_BE_ZERO else 'above 0'}, not {value}.")
        if (self.text_share or 0) >= 1:
            raise SettingError(f"text_share must be below 1, since every step needs photos, and not {self.text_share}.")
        if self.objective == "scst" and self.scst_samples < 2 and self.scst_baseline != "greedy":
            raise SettingError(f"The {self.scst_baseline} baseline needs scst_samples of at least 2.")

    @classmethod
    def setting_types(cls) -> dict[str, Any]:
        return {setting.name: setting.type for setting in fields(cls)}

    def to_dict(self) -> dict[str, Any]:
        """Everything but the token."""
        return {name: value for name, value in asdict(self).items() if name != "hub_token"}


# A resumed run may change these. More steps extend it, and its global batch stays.
OPERATIONAL = frozenset(
    {"output_dir", "overwrite_output_dir", "resume_from_checkpoint", "model_name_or_path", "cache_dir", "strict"}
    | {"max_steps", "metrics", "save_steps", "save_total_limit", "logging_steps", "report_to", "disable_tqdm"}
    | {"push_to_hub", "hub_model_id", "hub_private_repo", "hub_token", "license", "data_terms"}
    | {"per_device_train_batch_size", "per_device_eval_batch_size"}
)
