"""Several captioners that write one caption."""

import copy
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import CONFIG_MAPPING, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

from ..errors import SettingError, StorageError
from ..storage import check_format, read_json
from .captioner import Captioner, CaptionOutput, DecoderCache
from .configuration_base import StoredConfig
from .modeling_base import CaptionModel
from .stored_files import ModelSource


class CaptionEnsembleConfig(StoredConfig):
    model_type = "neighbourcap_ensemble"

    num_members: int = 0


class CaptionEnsemble(Captioner):
    """Averages its members' next-word distributions. A member is a model, a folder or a Hub id."""

    config: CaptionEnsembleConfig
    config_class = CaptionEnsembleConfig

    def __init__(self, members: Sequence[Captioner | str | os.PathLike[str]]) -> None:
        loaded = [member if isinstance(member, Captioner) else load_captioner(member) for member in members]
        models = [model for captioner in loaded for model in captioner.members]
        _check_members(models)
        longest = max(model.max_new_tokens for model in models) - 1
        vocab_size = models[0].config.vocab_size
        super().__init__(
            CaptionEnsembleConfig(num_members=len(models), vocab_size=vocab_size, max_caption_tokens=longest)
        )
        self.models = nn.ModuleList(models)
        self.tokenizer = models[0].tokenizer
        self.generation_config = copy.deepcopy(models[0].generation_config)
        self.post_init()
        self.eval()

    @property
    def members(self) -> Sequence[CaptionModel]:
        return list(self.models)  # type: ignore[arg-type]

    @property
    def memory(self) -> Any:
        """The first memory among the members. Setting it gives every member that one."""
        return next((member.memory for member in self.members if member.memory is not None), None)

    @memory.setter
    def memory(self, memory: Any) -> None:
        for member in self.members:
            member.memory = memory

    def forward(
        self,
        pixel_values: Tensor | None = None,
        input_ids: Tensor | None = None,
        labels: Tensor | None = None,
        attention_mask: Tensor | None = None,
        *,
        encodings: list[Any] | None = None,
        cache: DecoderCache | None = None,
        use_cache: bool | None = False,
        output_attentions: bool | None = False,
        output_hidden_states: bool | None = False,
        return_dict: bool | None = True,
        **image_inputs: Any,
    ) -> Any:
        """`logits` are the logarithms of the members' mean probabilities."""
        encodings = encodings or self.encode_members(pixel_values=pixel_values, **image_inputs)
        if input_ids is None and labels is not None:
            input_ids = labels.clamp_min(0)
        outputs = [
            member(
                encodings=[encoding],
                input_ids=input_ids,
                attention_mask=attention_mask,
                cache=None if cache is None else DecoderCache([cache.states[index]], cache.length),
                use_cache=use_cache,
                output_attentions=output_attentions,
            )
            for index, (member, encoding) in enumerate(zip(self.members, encodings, strict=True))
        ]
        each = torch.stack([output.logits.float().log_softmax(-1) for output in outputs])
        logits = each.logsumexp(0) - math.log(len(outputs))
        output = CaptionOutput(
            loss=None
            if labels is None
            else F.nll_loss(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten().to(self.device)),
            logits=logits,
            cache=DecoderCache([o.cache.states[0] for o in outputs], outputs[0].cache.length) if use_cache else None,
            attentions=tuple(weights for o in outputs for weights in o.attentions or ()) or None,
        )
        return output.to_tuple() if return_dict is False else output

    def _save_parts(self, folder: Path, staging: Path, **options: Any) -> None:
        for index, member in enumerate(self.members):
            member.save_pretrained(folder / f"member-{index}", **options)
        self.config.save_pretrained(staging)
        self.generation_config.save_pretrained(staging)

    @classmethod
    def _load(cls, source: ModelSource, **kwargs: Any) -> tuple[Self, dict[str, Any]]:
        count = read_json(source.file("config.json"))["num_members"]
        shared = {key: kwargs[key] for key in ("dtype", "device_map") if key in kwargs}
        places = (source.below(f"member-{index}") for index in range(count))
        return cls([load_captioner(place.name, **place.options, **shared) for place in places]), {}


def _check_members(models: Sequence[CaptionModel]) -> None:
    if not models:
        raise SettingError("An ensemble needs at least one member.")
    names = [model.name_or_path or f"member {index + 1}" for index, model in enumerate(models)]
    for name, model in zip(names, models, strict=True):
        if model.tokenizer is None:
            raise SettingError(f"{name} has no tokenizer, so it can't join an ensemble.")
        if model.tokenizer.get_vocab() != models[0].tokenizer.get_vocab():
            raise SettingError(
                f"{names[0]} ({len(models[0].tokenizer)} tokens) and {name} ({len(model.tokenizer)} tokens) have "
                "different vocabularies. Members must be trained on the same captions with the same tokenizer settings."
            )
        if (model.extractor.spec.backbone is None) != (models[0].extractor.spec.backbone is None):
            raise SettingError(f"Of {names[0]} and {name}, one reads photos and the other precomputed regions.")


def load_captioner(model: Any, **kwargs: Any) -> Captioner:
    """Load a model of any family from a folder or the Hub, or several as an ensemble. No stored code is run."""
    if isinstance(model, Captioner):
        return model
    if isinstance(model, list | tuple):
        loaded = [load_captioner(member, **kwargs) for member in model]
        return loaded[0] if len(loaded) == 1 else CaptionEnsemble(loaded)
    source = ModelSource.resolve(model, kwargs)
    stored = read_json(source.file("config.json"))
    check_format("model", stored.get("format_version"), source)
    if stored.get("model_type") not in CONFIG_MAPPING:
        raise StorageError(f"{source} holds a model of the unknown type {stored.get('model_type')!r}.")
    family = MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[CONFIG_MAPPING[stored["model_type"]]]
    options = {key: value for key, value in kwargs.items() if key not in ("subfolder", "revision")}
    return family.from_pretrained(source.name, **options | source.options)
