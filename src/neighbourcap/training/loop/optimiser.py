"""The optimiser and its schedule: AdamW or the user's, and their state without a pickle."""

import json
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau

from ...errors import SettingError, TrainingError
from ..plan.schedule import learning_rate_factor


@dataclass(frozen=True)
class OptimiserChoice:
    optimizer: Any = None
    scheduler: Any = None
    cls_and_kwargs: tuple[type[Optimizer], dict[str, Any]] | None = None

    def check(self, model: Any, step: int) -> str | None:
        """Refuse what can't train `model` from `step` on. Returns a name for the choice, or None for the default."""
        if self.scheduler is not None and getattr(self.scheduler, "optimizer", self) is not self.optimizer:
            raise SettingError("The scheduler in `optimizers` must come with the optimiser that it was made for.")
        if isinstance(self.scheduler, ReduceLROnPlateau) or getattr(self.scheduler, "last_epoch", 0) > step:
            raise SettingError(f"The scheduler must follow the step's number alone, and can't be past step {step}.")
        if self.optimizer is None:
            return self.cls_and_kwargs[0].__name__ if self.cls_and_kwargs else None
        groups = [group["params"] for group in self.optimizer.param_groups]
        if self.cls_and_kwargs or not isinstance(model, nn.Module) or set().union(*groups) - set(model.parameters()):
            raise SettingError(
                "`optimizers` must be made for the model that the trainer is given. A new model has no weights "
                "before training, so for a config or a model's name give only `optimizer_cls_and_kwargs`."
            )
        schedule = "" if self.scheduler is None else f" and {type(self.scheduler).__name__}"
        return f"{type(self.optimizer).__name__} (groups of {[*map(len, groups)]} weights){schedule}"

    def follow(self, given: nn.Module, model: nn.Module) -> None:
        """A checkpoint or a larger vocabulary makes a new object, which takes over what was set up for `given`."""
        earlier = dict(given.named_parameters())
        heirs = {earlier[name]: weight for name, weight in model.named_parameters() if name in earlier}
        for old, heir in heirs.items():
            heir.requires_grad_(old.requires_grad)
        if self.optimizer is not None:
            if len(heirs) < len(earlier):
                raise SettingError("`optimizers` was made for a model with other layers than the run's.")
            for group in self.optimizer.param_groups:
                group["params"] = [heirs[old] for old in group["params"]]
            kept = {heirs[old]: state for old, state in self.optimizer.state.items() if heirs[old].shape == old.shape}
            self.optimizer.state = defaultdict(dict, kept)

    def build(self, model: Any, args: Any, images: int, step: int) -> tuple[Optimizer, Any]:
        """The schedule is played up to `step`, so none needs to be stored."""
        kind, options = self.cls_and_kwargs or (AdamW, {"fused": True})
        decay = options.get("weight_decay", args.weight_decay)
        encoder = set(model.image_encoder.parameters()) if args.encoder_learning_rate else set()
        groups = _groups([weight for weight in model.parameters() if weight not in encoder], decay)
        if encoder:
            groups += _groups(list(model.image_encoder.parameters()), decay, lr=args.encoder_learning_rate)
        optimizer = self.optimizer or kind(groups, **{"lr": args.learning_rate} | options)
        scheduler = self.scheduler or LambdaLR(optimizer, partial(learning_rate_factor, args, images))
        with warnings.catch_warnings(action="ignore"):  # torch expects the optimiser to step first
            for _ in range(getattr(scheduler, "last_epoch", 0), step):
                scheduler.step()
        return optimizer, scheduler


def _groups(weights: list[nn.Parameter], decay: float, **options: float) -> list[dict[str, Any]]:
    return [
        {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": decay, **options},
        {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0.0, **options},
    ]


def optimizer_state(optimizer: Optimizer) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Its tensors, and the rest as JSON values."""
    whole = optimizer.state_dict()
    flat = {f"{index}.{name}": value for index, state in whole["state"].items() for name, value in state.items()}
    tensors = {key: flat.pop(key).cpu().contiguous() for key in list(flat) if isinstance(flat[key], Tensor)}
    groups = [{key: group[key] for key in group if key not in ("params", "lr")} for group in whole["param_groups"]]
    try:
        return tensors, json.loads(json.dumps({"state": flat, "groups": groups}))
    except TypeError as error:
        raise TrainingError(f"{type(optimizer).__name__}'s state can't be stored without a pickle: {error}.") from error


def restore_optimizer(optimizer: Optimizer, tensors: dict[str, Tensor], values: dict[str, Any]) -> None:
    whole: dict[str, Any] = optimizer.state_dict() | {"state": defaultdict(dict)}
    for key, value in (tensors | values.get("state", {})).items():
        index, name = key.split(".", 1)
        whole["state"][int(index)][name] = value
    for group, stored in zip(whole["param_groups"], values.get("groups", ()), strict=False):
        group.update(stored)
    optimizer.load_state_dict(whole)
