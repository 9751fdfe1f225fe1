"""What the pipeline, evaluation and training may ask of anything that writes captions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from transformers import GenerationConfig, GenerationMixin

from ..checking.word_check import NO_CHECK
from ..errors import SettingError
from ..memory.memory import Identity
from ..photos.extractor import RegionExtractor
from ..text.caption_encoder import CaptionEncoder
from ..text.tokenizers import SpecialTokens
from .families import STEERING
from .images import extract_regions, prepare_image, prepare_pixels
from .processing import CaptionProcessor
from .saving import StoredModel
from .search.guide import Request
from .search.search import Search, guide_options
from .search.settings import SearchSettings
from .steering_words import steering_words
from .values import Encoding

_DEFAULT_MAX_TOKENS = 30
_IMAGE_ARGUMENTS = ("images", "pixel_values", "pixel_mask", "regions", "region_mask", "neighbours")


class Captioner(StoredModel, GenerationMixin):
    """A single model or an ensemble. A subclass supplies `forward` and the methods that raise here."""

    main_input_name = "input_ids"
    input_modalities = ("image", "text")
    _supports_sdpa = True
    _no_split_modules = ("ImageEncoder", "SequenceModel")
    _is_placed = False
    memory: Any  # setting it serves the whole captioner

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.loss_type = "ForCausalLM"  # tells Trainer that the first label isn't predicted
        ids = {name: getattr(config, name) for name in ("pad_token_id", "bos_token_id", "eos_token_id")}
        self.generation_config = GenerationConfig(num_beams=3, min_length=2, **ids)

    @property
    def parts(self) -> Sequence[Any]:
        """The single models that it is made of."""
        raise NotImplementedError

    @property
    def extractors(self) -> list[RegionExtractor]:
        return [part.extractor for part in self.parts]

    def setting(self, name: str) -> Any:
        """The stored value of a guide's option, or None."""
        values = [getattr(part.config, name, None) for part in self.parts]
        return next(filter(None, values), values[0])

    def encode_regions(
        self, batches: Sequence[tuple[Tensor, Tensor | None]], exclude: Sequence[Identity] | None, **inputs: Any
    ) -> Encoding:
        """From the regions and mask of each of `extractors`."""
        raise NotImplementedError

    def region_attention(self, encoding: Encoding, ids: Tensor) -> Tensor | None:
        """Where each position of `ids` looked, (rows, length, regions), if the decoder attends."""
        raise NotImplementedError

    @property
    def reports(self) -> tuple[str, ...]:
        """What its decoder tells of a photo besides the caption. The pipeline adds each on `return_<name>=True`."""
        return ()

    def report(self, name: str, encoding: Encoding) -> list[Any]:
        """One value for each image."""
        raise NotImplementedError

    def score_report(self, name: str, values: Mapping[str, Any], references: Mapping[str, list[str]]) -> dict[str, Any]:
        """Scores for the values of `report`. Both mappings are by image id."""
        return {}

    @cached_property
    def caption_encoder(self) -> CaptionEncoder:
        if self.tokenizer is None:
            raise SettingError("This model has no tokenizer yet. Train it with CaptionTrainer, or load a saved one.")
        return CaptionEncoder(self.tokenizer)

    @property
    def special(self) -> SpecialTokens:
        return SpecialTokens.of(self.config if self.tokenizer is None else self.tokenizer)

    @property
    def max_new_tokens(self) -> int:
        return (self.config.max_caption_tokens or _DEFAULT_MAX_TOKENS) + 1

    @property
    def was_placed(self) -> bool:
        """Whether anyone has chosen its device, which `choose_device` then leaves as it is."""
        return self._is_placed or self.device.type != "cpu"

    def to(self, *args: Any, **kwargs: Any) -> Self:
        self._is_placed |= any(isinstance(arg, str | int | torch.device) for arg in (*args[:1], kwargs.get("device")))
        return super().to(*args, **kwargs)

    def cpu(self) -> Self:
        return self.to("cpu")

    def get_processor(self) -> CaptionProcessor:
        extractor = self.extractors[0]
        return CaptionProcessor(extractor.image_processor if extractor.spec.backbone else None, self.tokenizer)

    def encode(
        self,
        images: Sequence[Any] | None = None,
        *,
        pixel_values: Tensor | None = None,
        pixel_mask: Tensor | None = None,
        regions: Tensor | None = None,
        region_mask: Tensor | None = None,
        is_labelled: bool = False,
        **inputs: Any,
    ) -> Encoding:
        """An image that `is_labelled` is being trained on or scored, so it may not find itself in the memory."""
        if sum(given is not None for given in (images, pixel_values, regions)) != 1:
            raise SettingError("Give exactly one of `pixel_values`, `regions` and `images`.")
        inputs = {name: value for name, value in inputs.items() if value is not None}
        if regions is not None:
            exclude = [Identity()] * len(regions) if is_labelled else None
            batches: Sequence[Any] = [(regions, region_mask)] * len(self.extractors)
        else:
            if pixel_values is not None:
                images = prepare_pixels(pixel_values, pixel_mask, self.extractors)
            prepared = [prepare_image(image, self.extractors) for image in images or ()]
            is_labelled |= any(image.identity for image in prepared)
            exclude = [image.identity or Identity() for image in prepared] if is_labelled else None
            batches = extract_regions(prepared, self.extractors, self.device)
        encoding = self.encode_regions(batches, exclude, **inputs)
        encoding.wanted = steering_words(inputs.get("attributes", ()), (), len(encoding))[0]
        return encoding

    def search(self, encoding: Encoding, generation_config: Any = None, **kwargs: Any) -> Search:
        """The search that `generate` runs. It also gives the captions' text and evidence."""
        options = {name: kwargs.pop(name, None) for name in guide_options()}
        is_asked_to_check = options["word_check"]
        for name, default in guide_options().items():
            options[name] = next((v for v in (options[name], self.setting(name), default) if v is not None), None)
        if kwargs.get("input_ids") is None:
            kwargs["input_ids"] = torch.full((len(encoding), 1), self.special.start)
        if len(kwargs["input_ids"]) != len(encoding):
            raise SettingError(f"There are {len(encoding)} images but {len(kwargs['input_ids'])} text prefixes.")
        kwargs = {key: value.to(self.device) if isinstance(value, Tensor) else value for key, value in kwargs.items()}
        encoder = None if self.tokenizer is None else self.caption_encoder
        if is_asked_to_check and encoding.look is None:
            raise SettingError(NO_CHECK)
        sights = encoding.look() if encoding.look and options["word_check"] else []
        sights = [
            replace(sight, asked_for=sight.asked_for | sight.words_of(", ".join(words)))
            for sight, words in zip(sights, encoding.wanted, strict=False)
        ]
        known = (encoding.retrieved, encoding.steering, sights)
        return Search(
            Request(options, kwargs["input_ids"], self.special, encoder, *known),
            SearchSettings(self.generation_config, generation_config, kwargs | {"encoding": encoding}),
            super().generate,
            lambda ids: self(encoding=encoding, input_ids=ids, attention_mask=self.special.is_real(ids)).logits,
        )

    @torch.no_grad()
    def generate(self, inputs: Tensor | None = None, generation_config: Any = None, **kwargs: Any) -> Any:
        """transformers' `generate`, on `pixel_values`, `regions` or `images`, with the guides' options besides.

        With `labels`, as Seq2SeqTrainer passes them, `input_ids` are the answers and not a prompt, and aren't read.
        """
        if inputs is not None:
            kwargs["pixel_values" if inputs.is_floating_point() else "input_ids"] = inputs
        if is_labelled := kwargs.pop("labels", None) is not None:
            kwargs = {key: value for key, value in kwargs.items() if key not in ("input_ids", "attention_mask")}
        image_inputs = {key: kwargs.pop(key) for key in (*_IMAGE_ARGUMENTS, *STEERING) if key in kwargs}
        encoding = self.encode(**image_inputs, is_labelled=is_labelled)
        return self.search(encoding, generation_config, **kwargs).run(self.max_new_tokens)

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False
