"""The half of a backbone such as SigLIP2 that reads text. Captioning never needs it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer

from ..errors import SettingError
from ..starting import making_many_objects
from .acceleration.cores import on_own_cores
from .acceleration.quick_layers import quicken
from .acceleration.siglip import QuickEncoder
from .acceleration.switch import has_int8
from .downloads import announce_whole
from .extractor import RegionExtractor, naming_backbone, quiet_transformers

_BATCH = 8  # the activations of more texts fall out of the processor's cache


class TextTower:
    """Making one checks that the backbone has a text tower. Its weights are loaded for the first text.

    `who_needs` begins the refusal of a backbone without one, and the notice of the download. `for_few_texts` leaves
    it in float32, because turning it into int8 takes as long as reading a dozen texts.
    """

    def __init__(
        self,
        extractor: RegionExtractor,
        who_needs: str = "Captions without photos and open attributes need",
        *,
        for_few_texts: bool = False,
    ) -> None:
        self._who_needs, self._for_few_texts, spec = who_needs, for_few_texts, extractor.spec
        self.spec, self._options = spec, extractor.access | {"revision": spec.revision, "trust_remote_code": False}
        config = None
        if spec.backbone is not None:
            with naming_backbone(spec.backbone), quiet_transformers():
                config = getattr(AutoConfig.from_pretrained(spec.backbone, **self._options), "text_config", None)
        if config is None:
            raise SettingError(
                f"{who_needs} a backbone that reads text too, such as SigLIP2. "
                f"There is no text tower in {spec.backbone or 'precomputed regions'}."
            )
        if not spec.pooled:
            raise SettingError("Text is compared with a photo's pooled output, so it needs pooled_region=true.")
        self._length: int = config.max_position_embeddings
        self.width: int = getattr(config, "projection_size", None) or config.hidden_size

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        name = str(self.spec.backbone)
        announce_whole(name, self._options, f"{self._who_needs} the half of the backbone that reads text.")
        with naming_backbone(name), quiet_transformers(), making_many_objects():
            tokenizer = AutoTokenizer.from_pretrained(name, **self._options)
            tower = AutoModel.from_pretrained(
                name, dtype=torch.float32, use_safetensors=True, **self._options
            ).text_model
        if has_int8() and not self._for_few_texts and QuickEncoder.is_like(getattr(tower, "encoder", None)):
            tower.encoder = QuickEncoder(tower.encoder, self._length)
        quicken(tower)
        return tokenizer, tower.eval()

    def fits(self, text: str) -> bool:
        """`embed` cuts off a text that doesn't."""
        return len(self._parts[0](text, verbose=False).input_ids) <= self._length

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, width). SigLIP computes in its padding, so every text has the full length."""
        tokenizer, tower = self._parts
        ids = tokenizer(list(texts), padding="max_length", truncation=True, max_length=self._length).input_ids
        read = torch.no_grad()(lambda part: tower(input_ids=part).pooler_output)
        return torch.cat(on_own_cores(read, torch.tensor(ids).split(_BATCH))).numpy()
