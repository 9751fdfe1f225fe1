"""What anything that writes captions does alike: reading photos, and `generate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, GenerationMixin, LogitsProcessorList
from transformers.utils import ModelOutput

from ..errors import SettingError
from ..text.caption_encoder import CaptionEncoder
from ..text.tokenizers import BOS_ID, EOS_ID, PAD_ID
from ..vision.families import BackboneOutput
from ..vision.preprocessing import unpad_pixels
from .decoding.consensus import CONSENSUS_BEAMS, search_with_consensus
from .decoding.limits import BannedWords, MaxCharacters, NeverWrite
from .decoding.neighbour_words import NeighbourWords
from .decoding.settings import SearchSettings
from .decoding.steering import STEERING_STRENGTH, AttributeNudge
from .neighbours import Recalled
from .processing import CaptionProcessor
from .saving import StoredModel

if TYPE_CHECKING:
    from .modeling_base import CaptionModel

_DEFAULT_MAX_TOKENS = 30
IMAGE_ARGUMENTS = ("images", "pixel_values", "pixel_mask", "regions", "region_mask", "neighbours")
PLAIN_SEARCH: dict[str, Any] = {"neighbour_words": False, "consensus": False}
STEERING_ARGUMENTS = ("attributes", "banned_attributes")


@dataclass
class PreparedImage:
    """A photo's pixels for each preprocessing that the model uses, or its regions."""

    pixels: dict[str, Tensor] | None = None
    regions: Tensor | None = None


@dataclass
class DecoderCache:
    """The recurrent state of each member, between the steps of `generate`."""

    states: list[tuple[Tensor, ...]]
    length: int
    is_compileable = False

    def get_seq_length(self) -> int:
        return self.length

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self.states = [tuple(part.index_select(0, beam_idx) for part in state) for state in self.states]


@dataclass
class CaptionOutput(ModelOutput):
    loss: Tensor | None = None
    logits: Tensor | None = None  # (rows, length, vocabulary); position t predicts token t + 1
    cache: DecoderCache | None = None
    attentions: tuple[Tensor, ...] | None = None  # one (rows, length, items), where the decoder attends
    token_losses: Tensor | None = None  # (rows, length), zero where nothing is predicted
    attribute_loss: Tensor | None = None  # included in `loss`
    sequences: Tensor | None = None  # (rows, length), with `num_samples`


class Captioner(StoredModel, GenerationMixin):
    main_input_name = "input_ids"
    input_modalities = ("image", "text")
    _supports_sdpa = True
    memory: Any

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.generation_config = GenerationConfig(
            num_beams=3, min_length=2, pad_token_id=PAD_ID, bos_token_id=BOS_ID, eos_token_id=EOS_ID
        )

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False

    @property
    def members(self) -> Sequence["CaptionModel"]:
        """The single models that write the caption together."""
        raise NotImplementedError

    @property
    def tagger_index(self) -> int | None:
        """The first member that predicts attributes."""
        return next((index for index, member in enumerate(self.members) if member.has_attributes), None)

    @cached_property
    def caption_encoder(self) -> CaptionEncoder:
        if self.tokenizer is None:
            raise SettingError("This model has no tokenizer yet. Train it with CaptionTrainer, or load a saved one.")
        return CaptionEncoder(self.tokenizer)

    @property
    def unwritten_ids(self) -> list[int]:
        unknown = getattr(self.tokenizer, "unk_token_id", None)
        return [PAD_ID, BOS_ID] + ([] if unknown is None else [unknown])

    @property
    def max_new_tokens(self) -> int:
        return (self.config.max_caption_tokens or _DEFAULT_MAX_TOKENS) + 1

    def set_backbone_precision(self, precision: str) -> None:
        for member in self.members:
            member.extractor = member.extractor.with_precision(precision)
            member.config.backbone_precision = precision

    def get_processor(self) -> CaptionProcessor:
        extractor = self.members[0].extractor
        return CaptionProcessor(extractor.image_processor if extractor.spec.backbone else None, self.tokenizer)

    def prepare_image(self, image: Any) -> PreparedImage:
        """`image` is a photo in any form, or a float array of regions."""
        if isinstance(image, PreparedImage):
            return image
        extractors = {member.extractor.spec.preprocessing_id: member.extractor for member in self.members}
        is_table = getattr(image, "ndim", 0) == 2 and "float" in str(image.dtype)
        if is_table:
            return PreparedImage(regions=self.members[0].extractor.checked_regions(image))
        return PreparedImage(pixels={name: extractor.pixels(image) for name, extractor in extractors.items()})

    def encode_members(
        self,
        images: Sequence[Any] | None = None,
        pixel_values: Tensor | None = None,
        pixel_mask: Tensor | None = None,
        regions: Tensor | None = None,
        region_mask: Tensor | None = None,
        **options: Any,
    ) -> list[Any]:
        """Each member's encoding. A backbone that several members use runs once."""
        if sum(given is not None for given in (images, pixel_values, regions)) != 1:
            raise SettingError("Give exactly one of `pixel_values`, `regions` and `images`.")
        if regions is not None:
            return [member.encode(regions, region_mask, **self.options_for(member, options)) for member in self.members]
        if pixel_values is not None:
            names = {member.extractor.spec.preprocessing_id for member in self.members}
            if len(names) > 1:
                raise SettingError("The members prepare photos differently, so pass `images=` and not `pixel_values`.")
            images = [PreparedImage(dict.fromkeys(names, photo)) for photo in unpad_pixels(pixel_values, pixel_mask)]
        prepared = [self.prepare_image(image) for image in images or ()]
        photos = [image.pixels for image in prepared if image.pixels is not None]
        outputs: dict[tuple[str, str], list[BackboneOutput]] = {}
        encodings = []
        for member in self.members:
            extractor, spec = member.extractor, member.extractor.spec
            backbone = spec.backbone_id, spec.precision
            if photos and backbone not in outputs:
                outputs[backbone] = extractor.run([photo[spec.preprocessing_id] for photo in photos], self.device)
            extracted = map(extractor.regions, outputs.get(backbone, []))
            each = [next(extracted) if image.regions is None else image.regions for image in prepared]
            encodings.append(member.encode(*pad_regions(each), **self.options_for(member, options)))
        return encodings

    def options_for(self, member: "CaptionModel", options: dict[str, Any]) -> dict[str, Any]:
        """Steering goes only to the members that have attributes, if any has."""
        if member.has_attributes or self.tagger_index is None:
            return options
        return {key: value for key, value in options.items() if key not in STEERING_ARGUMENTS}

    def recalled_for(self, encodings: Sequence[Any]) -> list[Recalled] | None:
        """Each image's nearest entries, from the first member that has a memory."""
        each = (member.recall(encoding) for member, encoding in zip(self.members, encodings, strict=True))
        return next(filter(None, each), None)

    def decodes_with(self, name: str, asked: bool | None) -> bool:
        """Whether `neighbour_words` or `consensus` is on."""
        return any(getattr(member.config, name) for member in self.members) if asked is None else asked

    @torch.no_grad()
    def generate(
        self,
        inputs: Tensor | None = None,
        generation_config: Any = None,
        *,
        neighbour_words: bool | None = None,
        consensus: bool | None = None,
        banned_words: str | Sequence[str] | None = None,
        max_characters: int | None = None,
        steering_strength: float = STEERING_STRENGTH,
        **kwargs: Any,
    ) -> Any:
        """transformers' `generate`, on `pixel_values`, `regions` or `images`. Each image is encoded once.

        `neighbour_words` mixes the neighbours' n-grams into the next-word distribution, and `consensus` orders the
        beams by their agreement with the neighbours' captions. Unless given, both are as in the model's config.
        """
        if inputs is not None:
            kwargs["pixel_values" if inputs.is_floating_point() else "input_ids"] = inputs
        image_arguments = {key: kwargs.pop(key) for key in (*IMAGE_ARGUMENTS, *STEERING_ARGUMENTS) if key in kwargs}
        # A list and not a tensor, so that transformers doesn't copy it for every beam.
        encodings = kwargs.pop("encodings", None) or self.encode_members(**image_arguments)
        batch_size = len(encodings[0])
        if kwargs.get("input_ids") is None:
            kwargs["input_ids"] = torch.full((batch_size, 1), BOS_ID)
        if len(kwargs["input_ids"]) != batch_size:
            raise SettingError(f"There are {batch_size} images but {len(kwargs['input_ids'])} text prefixes.")
        kwargs = {key: value.to(self.device) if isinstance(value, Tensor) else value for key, value in kwargs.items()}

        mixes, votes = self.decodes_with("neighbour_words", neighbour_words), self.decodes_with("consensus", consensus)
        recalled = self.recalled_for(encodings) if mixes or votes else None
        processors = [NeverWrite(self.unwritten_ids)]
        if recalled and mixes:
            processors.append(NeighbourWords(recalled, self.caption_encoder, self.device))
        steering = None if self.tagger_index is None else encodings[self.tagger_index].steering
        if steering and any(steering) and steering_strength and self.tokenizer is not None:
            processors.append(AttributeNudge(steering, steering_strength, self.caption_encoder))
        if banned_words:
            processors.append(BannedWords(banned_words, self.caption_encoder.pieces))
        if max_characters is not None:
            processors.append(MaxCharacters(max_characters, self.caption_encoder.pieces, self.device))
        kwargs["logits_processor"] = LogitsProcessorList([*processors, *(kwargs.get("logits_processor") or [])])
        settings = SearchSettings(self.generation_config, generation_config, kwargs | {"encodings": encodings})
        # Words that the model never saw are spelled in pieces, and take more tokens.
        longest = self.max_new_tokens * (2 if recalled and mixes else 1)
        settings.fill_in(longest, CONSENSUS_BEAMS if recalled and votes else 1)
        if recalled and votes and settings.has_beams_to_order:
            return search_with_consensus(super().generate, settings, recalled, self.caption_encoder)
        return settings.run(super().generate)


def pad_regions(images: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """`regions` (batch, regions, width) and `region_mask`."""
    if not images:
        raise SettingError("The list of images is empty.")
    counts = torch.tensor([len(image) for image in images])
    return pad_sequence(list(images), batch_first=True), torch.arange(int(counts.max())) < counts[:, None]
