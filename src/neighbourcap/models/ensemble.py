"""Several captioners that write one caption."""

import copy
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import CONFIG_MAPPING, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

from ..errors import SettingError, StorageError
from ..memory.memory import Identity
from ..storage import check_format, read_json
from ..text.caption_encoder import IGNORED_LABEL
from .captioner import Captioner
from .configuration_base import StoredConfig
from .families import STEERING, register_auto_classes
from .modeling_base import CaptionModel
from .stored_files import ModelSource
from .values import CaptionOutput, DecoderCache, Encoding, ForwardOptions


class CaptionEnsembleConfig(StoredConfig):
    model_type = "neighbourcap_ensemble"

    num_members: int = 0


class CaptionEnsemble(Captioner):
    """Averages its members' next-word distributions. A member is a model, a folder or a Hub id."""

    config: CaptionEnsembleConfig
    config_class = CaptionEnsembleConfig

    def __init__(self, members: Sequence[Captioner | str | os.PathLike[str]]) -> None:
        loaded = [member if isinstance(member, Captioner) else load_captioner(member) for member in members]
        models = [model for captioner in loaded for model in captioner.parts]
        _check_members(models)
        longest = max(model.max_new_tokens for model in models) - 1
        config = CaptionEnsembleConfig(num_members=len(models), max_caption_tokens=longest)
        config.fit_tokenizer(models[0].tokenizer)
        super().__init__(config)
        self._is_placed = any(model.was_placed for model in models)
        self.models = nn.ModuleList(models)
        self.tokenizer = models[0].tokenizer
        self.generation_config = copy.deepcopy(models[0].generation_config)
        self.post_init()
        self.eval()

    @property
    def parts(self) -> Sequence[CaptionModel]:
        return list(self.models)  # type: ignore[arg-type]

    @property
    def members(self) -> Sequence[CaptionModel]:
        return self.parts

    @property
    def _owner(self) -> CaptionModel:
        return next((member for member in self.members if member.memory is not None), self.members[0])

    @property
    def memory(self) -> Any:
        """The first memory among the members. Setting it gives every member that one."""
        return self._owner.memory

    @memory.setter
    def memory(self, memory: Any) -> None:
        for member in self.members:
            member.memory = memory

    def encode_regions(
        self, batches: Sequence[tuple[Tensor, Tensor | None]], exclude: Sequence[Identity] | None, **inputs: Any
    ) -> Encoding:
        """Steering goes only to the members that follow it, if any does. The guides read the first memory."""
        is_followed, parts = any(member.is_steerable for member in self.members), []
        for member, batch in zip(self.members, batches, strict=True):
            for_others = {*STEERING} if is_followed and not member.is_steerable else set()
            for_others |= set() if member is self._owner else {"neighbours"}
            parts.append(member.encode_regions([batch], exclude, **{k: inputs[k] for k in inputs.keys() - for_others}))
        steering = next(filter(None, (part.steering for part in parts)), None)
        owners = parts[self.members.index(self._owner)]
        look = owners.look or next(filter(None, (part.look for part in parts)), None)
        return Encoding(parts[0].context, owners.retrieved, steering, details=parts, look=look)

    def region_attention(self, encoding: Encoding, ids: Tensor) -> Tensor | None:
        return self.members[0].region_attention(encoding.details[0], ids)

    @property
    def reports(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for member in self.members for name in member.reports))

    def _reporter(self, name: str) -> int:
        return next(index for index, member in enumerate(self.members) if name in member.reports)

    def report(self, name: str, encoding: Encoding) -> list[Any]:
        return self.members[self._reporter(name)].report(name, encoding.details[self._reporter(name)])

    def score_report(self, name: str, values: Mapping[str, Any], references: Mapping[str, list[str]]) -> dict[str, Any]:
        return self.members[self._reporter(name)].score_report(name, values, references)

    def forward(
        self,
        pixel_values: Tensor | None = None,
        input_ids: Tensor | None = None,
        labels: Tensor | None = None,
        attention_mask: Tensor | None = None,
        *,
        encoding: Encoding | None = None,
        cache: DecoderCache | None = None,
        **inputs: Any,
    ) -> Any:
        """`logits` are the logarithms of the members' mean probabilities."""
        options = ForwardOptions.taken_from(inputs)
        if encoding is None:
            encoding = self.encode(pixel_values=pixel_values, is_labelled=labels is not None, **inputs)
        if input_ids is None and labels is not None:
            input_ids = labels.masked_fill(labels == IGNORED_LABEL, self.special.pad)
        outputs = [
            member(
                encoding=part,
                input_ids=input_ids,
                attention_mask=attention_mask,
                cache=None if cache is None else DecoderCache([cache.states[index]], cache.length),
                use_cache=True,
                output_attentions=options.output_attentions,
            )
            for index, (member, part) in enumerate(zip(self.members, encoding.details, strict=True))
        ]
        each = torch.stack([output.logits.float().log_softmax(-1) for output in outputs])
        logits = each.logsumexp(0) - math.log(len(outputs))
        targets = None if labels is None else labels[:, 1:].flatten().to(self.device)
        cache = DecoderCache([output.cache.states[0] for output in outputs], outputs[0].cache.length)
        output = CaptionOutput(
            loss=None if targets is None else F.nll_loss(logits[:, :-1].flatten(0, 1), targets),
            logits=logits,
            cache=cache if options.use_cache else None,
            attentions=tuple(weights for output in outputs for weights in output.attentions or ()) or None,
        )
        return output.to_tuple() if options.return_dict is False else output

    def _save_parts(self, folder: Path, staging: Path, **options: Any) -> None:
        for index, member in enumerate(self.members):
            member.save_pretrained(folder / f"member-{index}", **options)
        self.config.save_pretrained(staging)
        self.generation_config.save_pretrained(staging)

    @classmethod
    def _load(cls, source: ModelSource, **kwargs: Any) -> tuple[Self, dict[str, Any]]:
        count = read_json(source.file("config.json"))["num_members"]
        shared = {key: kwargs[key] for key in ("dtype", "torch_dtype", "device_map") if key in kwargs}
        places = (source.below(f"member-{index}") for index in range(count))
        return cls([load_captioner(place.name, **place.options, **shared) for place in places]), {}


register_auto_classes(CaptionEnsemble)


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
