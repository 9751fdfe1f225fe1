"""The base class of single captioners: an image encoder, a memory and a language model."""

import copy
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedModel

from ..errors import SettingError, StorageError
from ..memory.memory import Identity
from ..memory.retriever import Retrieved
from ..photos.acceleration.devices import mapped_device
from ..text.caption_encoder import IGNORED_LABEL
from ..weights import copy_out_of_file
from .captioner import Captioner
from .configuration_base import BACKBONE_FOLDER, MEMORY_FOLDER, RUN_FOLDER, CaptionConfig
from .decoders.base import Decoder
from .decoders.loop_linear import time_loop
from .families import not_offered
from .image_encoder import ImageEncoder
from .neighbours import Neighbours, neighbour_tensors
from .processing import CaptionProcessor
from .recall import Recall
from .refiners import Nodes
from .sequence_model import SequenceModel, next_labels
from .sharing import Sharing
from .stored_files import ModelSource
from .values import CaptionOutput, DecoderCache, Encoding, ForwardOptions

_NEVER_ENDS = (
    "No caption in this batch has an end token, so the model won't learn to stop. The processor's `text=` makes "
    "prompts. To train, pass `captions=`, which gives `labels` too."
)


class CaptionModel(Recall, Captioner):
    """A family supplies its decoder, and `_read_image` if it does more than hand the items to that."""

    config: CaptionConfig
    output_class: ClassVar[type[CaptionOutput]] = CaptionOutput

    def __init__(self, config: CaptionConfig, decoder: Decoder) -> None:
        super().__init__(config)
        self.image_encoder = ImageEncoder(config)
        self.language_model = SequenceModel(config, config.vocab_size, self.special, decoder)
        self._begin_recall()

    @property
    def parts(self) -> Sequence["CaptionModel"]:
        return [self]

    @property
    def is_steerable(self) -> bool:
        """Whether `_read_image` takes `attributes` and `banned_attributes`."""
        return False

    def get_input_embeddings(self) -> torch.nn.Embedding:
        return self.language_model.embedding

    @classmethod
    def fit_config(cls, config: Any, captions: Iterable[str]) -> None:
        """Fill in what a new model of this family takes from its training captions."""

    def training_inputs(self, references: Iterable[Sequence[str]]) -> dict[str, Any]:
        """Further arguments of `forward` that this family derives from each image's captions."""
        return {}

    def frozen_parameters(self, progress: float) -> list[torch.nn.Parameter]:
        """The weights that cross-entropy training leaves alone when the share `progress` of the run is done."""
        return []

    def image_parameters(self) -> list[torch.nn.Parameter]:
        """The weights that hold what it knows of photos and of words, and not how it puts a sentence together."""
        return [*self.image_encoder.parameters(), *self.language_model.word_parameters()]

    def _here(self, tensor: Tensor) -> Tensor:
        # Elsewhere than on CUDA, a copy that isn't waited for may read freed memory.
        return tensor.to(self.device, non_blocking=self.device.type == "cuda")

    def encode_regions(
        self, batches: Sequence[tuple[Tensor, Tensor | None]], exclude: Sequence[Identity] | None, **inputs: Any
    ) -> Encoding:
        ((regions, region_mask),), given = batches, inputs.pop("neighbours", None)
        if regions.ndim != 3 or regions.shape[2] != self.config.region_size:
            expected = f"(batch, regions, {self.config.region_size})"
            raise SettingError(f"`regions` must be {expected}, not {tuple(regions.shape)}.")
        neighbours = given if isinstance(given, Neighbours) else None  # training draws its own
        retrieved = cache(partial(self.retrieve, regions, region_mask, exclude))
        if given is not None:
            retrieved = cache(lambda: None if neighbours else given)
        if neighbours is None and self.config.reads_neighbours and (found := retrieved()):
            entries = [image.entries for image in found]
            neighbours = neighbour_tensors(found[0].memory, entries, self.caption_encoder, self.config)
        mask = regions.new_ones(regions.shape[:2]) if region_mask is None else region_mask
        query = self._here(regions), self._here(mask.bool())
        on_device = None if neighbours is None else Neighbours(*map(self._here, neighbours))
        image, summary, words = self.image_encoder(*query, on_device, self.language_model.embed)
        encoding = self._read_image(regions, image, summary, **inputs)
        if on_device is not None and words is not None:
            encoding.context |= self.language_model.read_neighbours(on_device.caption_ids, words)
        encoding.retrieved = retrieved
        if self.can_check(regions):
            encoding.look = cache(lambda: self.look(regions, retrieved()))
        return encoding

    def _read_image(self, regions: Tensor, image: Nodes, summary: Tensor, **inputs: Any) -> Encoding:
        for name in inputs:
            raise not_offered(name)
        return Encoding(self.language_model.decoder.prepare(image, summary))

    def region_attention(self, encoding: Encoding, ids: Tensor) -> Tensor | None:
        output = self(
            encoding=encoding, input_ids=ids, attention_mask=self.special.is_real(ids), output_attentions=True
        )
        return output.attentions[0] if output.attentions else None

    def forward(
        self,
        pixel_values: Tensor | None = None,
        regions: Tensor | None = None,
        region_mask: Tensor | None = None,
        neighbours: list[Retrieved] | Neighbours | None = None,
        input_ids: Tensor | None = None,
        labels: Tensor | None = None,
        attention_mask: Tensor | None = None,
        *,
        pixel_mask: Tensor | None = None,
        encoding: Encoding | None = None,
        cache: DecoderCache | None = None,
        **inputs: Any,
    ) -> Any:
        """Logits and, with `labels`, the loss of eq. 7. Without `neighbours` the model retrieves its own.

        `labels` align with `input_ids` and are shifted here; -100 is ignored. `input_ids` may hold several
        consecutive rows per image. The other keywords are `ForwardOptions`, and the family's own inputs.
        """
        options, labels = ForwardOptions.taken_from(inputs), None if labels is None else torch.as_tensor(labels)
        if input_ids is None and labels is not None:
            input_ids = labels.masked_fill(labels == IGNORED_LABEL, self.special.pad)
        if encoding is None:
            if self.training and not inputs and self.tokenizer is not None and input_ids is not None:
                inputs = self._inputs_from_captions(input_ids, pixel_values if regions is None else regions)
            inputs |= {"pixel_values": pixel_values, "pixel_mask": pixel_mask, "neighbours": neighbours}
            encoding = self.encode(
                regions=regions, region_mask=region_mask, **inputs, is_labelled=self.training or labels is not None
            )
        if options.num_samples:
            sequences, losses = self.language_model.sample(
                encoding.context, options.num_samples, self.max_new_tokens, self.special.unwritten, options.temperature
            )
            return self.output_class(token_losses=losses, sequences=sequences, **encoding.losses)
        input_ids = torch.full((len(encoding), 1), self.special.start) if input_ids is None else input_ids
        output = self.output_class(**self._read_text(encoding, input_ids, attention_mask, labels, cache, options))
        return output.to_tuple() if options.return_dict is False else output

    def _inputs_from_captions(self, input_ids: Tensor, images: Tensor | None) -> dict[str, Any]:
        """transformers' Trainer gives only the captions, so the family's own labels come from those."""
        if not (input_ids == self.special.end).any():
            warnings.warn(_NEVER_ENDS, stacklevel=1)
        rows = input_ids.chunk(1 if images is None else len(images))
        return self.training_inputs(map(self.caption_encoder.texts, rows))

    def _read_text(
        self,
        encoding: Encoding,
        input_ids: Tensor,
        attention_mask: Tensor | None,
        labels: Tensor | None,
        cache: DecoderCache | None,
        options: ForwardOptions,
    ) -> dict[str, Any]:
        mask = torch.ones(input_ids.shape) if attention_mask is None else attention_mask[:, -input_ids.shape[1] :]
        input_ids, mask = self._here(input_ids), mask.to("cpu", torch.bool)
        if labels is not None:
            targets, needed = next_labels(labels)
            targets, mask = self._here(targets), mask if options.output_logits else mask & needed.cpu()
        state = None if cache is None else cache.states[0]
        unrolled = self.language_model.unroll(input_ids, mask, encoding.context, state, options.scheduled_sampling)
        with time_loop():  # not a loop, but its products are the faster ones
            logits = self.language_model.logits(unrolled.outputs)
        logits = logits if options.temperature == 1 else logits / options.temperature

        results: dict[str, Any] = dict(encoding.losses)
        if labels is not None:
            targets = targets.flatten()[unrolled.positions]
            losses = F.cross_entropy(logits.float(), targets, reduction="none", label_smoothing=options.label_smoothing)
            count = (targets != IGNORED_LABEL).sum().clamp_min(1)
            loss = sum(encoding.losses.values(), losses.sum() / count)
            results["loss"] = loss if options.num_items_in_batch is None else loss * count / options.num_items_in_batch
            results["token_losses"] = unrolled.padded(losses)
        if options.output_logits:
            results["logits"] = unrolled.padded(logits)
        if options.use_cache:
            results["cache"] = DecoderCache([unrolled.state], input_ids.shape[1] + (cache.length if cache else 0))
        if options.output_attentions and unrolled.attention is not None:
            results["attentions"] = (unrolled.padded(unrolled.attention),)
        return results

    def _save_parts(
        self,
        folder: Path,
        staging: Path,
        embed_backbone: bool | None = None,
        as_checkpoint: bool = False,
        **options: Any,
    ) -> None:
        sharing = Sharing(**{each.name: options.pop(each.name) for each in fields(Sharing) if each.name in options})
        stored, memory = copy.deepcopy(self.config), None if sharing.without_memory else self.memory
        wanted = self.config.embed_backbone if embed_backbone is None else embed_backbone
        stored.embed_backbone = wanted and self.extractor.spec.backbone is not None
        place = RUN_FOLDER if as_checkpoint else ""
        stored.backbone_folder = place + BACKBONE_FOLDER if stored.embed_backbone else None
        stored.memory_folder = None if memory is None else place + MEMORY_FOLDER
        stored.features = asdict(self.extractor.spec) if self.tokenizer is not None else None
        if stored.backbone_folder == BACKBONE_FOLDER:
            self.extractor.save_backbone(folder / BACKBONE_FOLDER)
        if memory is not None and not as_checkpoint:
            sharing.save(memory, folder / MEMORY_FOLDER, self.came_with_memory)
        PreTrainedModel.save_pretrained(self, staging, **options)
        stored.save_pretrained(staging)

    @classmethod
    def _load(cls, source: ModelSource, **kwargs: Any) -> tuple[Self, dict[str, Any]]:
        device, older_name = mapped_device(kwargs.pop("device_map", None)), kwargs.pop("torch_dtype", None)
        if kwargs.setdefault("dtype", older_name) in (None, "auto"):  # half precision is very slow on many CPUs
            kwargs["dtype"] = torch.float32
        kwargs |= {**source.options, "use_safetensors": True, "output_loading_info": True}
        model, report = PreTrainedModel.from_pretrained.__func__(cls, source.name, **kwargs)
        if report["missing_keys"]:
            raise StorageError(f"The model {source} is damaged: it lacks the weight {min(report['missing_keys'])}.")
        # Tensors that stay mapped from the file would change with it. They are unaligned too, so sums round otherwise.
        copy_out_of_file(model)
        if model.config.features is not None:
            model.tokenizer = CaptionProcessor.from_pretrained(source.name, **source.options).tokenizer
        model._load_recall(source)
        return model if device is None else model.to(device), report
