"""The base class of single captioners: an image encoder, a memory and a language model."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedModel

from ..errors import SettingError, StorageError
from ..memory.memory import NO_NEIGHBOUR, NeighbourMemory
from ..memory.search import retrieval_key
from ..text.caption_encoder import IGNORED_LABEL
from ..text.tokenizers import BOS_ID, PAD_ID
from ..vision.extractor import RegionExtractor
from ..vision.feature_spec import FeatureSpec
from .captioner import STEERING_ARGUMENTS, Captioner, CaptionOutput, DecoderCache
from .configuration_base import BACKBONE_FOLDER, MEMORY_FOLDER, RUN_FOLDER, CaptionConfig
from .decoders.base import Context, Decoder
from .decoding.trust import NeighbourScale
from .image_encoder import ImageEncoder
from .neighbours import RECALLED_ENTRIES, Neighbours, Recalled, gather_neighbours
from .processing import CaptionProcessor
from .refiners import Nodes
from .sequence_model import SequenceModel, next_labels
from .stored_files import ModelSource


@dataclass
class Encoding:
    """All that decoding needs of a batch of images. It serves every caption, beam and sample of each."""

    context: Context
    neighbours: Neighbours | None = None
    regions: tuple[Tensor, Tensor] | None = None  # as given, with their mask
    attributes: Any = None
    attribute_loss: Tensor | None = None
    steering: list[dict[str, int]] | None = None  # per image, 1 for a given attribute and -1 for a banned one

    def __len__(self) -> int:
        return len(next(iter(self.context.values())))


class CaptionModel(Captioner):
    """A family supplies its decoder, and `_read_image` if it does more than hand the items to that."""

    config: CaptionConfig

    def __init__(self, config: CaptionConfig, decoder: Decoder) -> None:
        super().__init__(config)
        self.image_encoder = ImageEncoder(config)
        self.language_model = SequenceModel(config, config.vocab_size, decoder)
        self.neighbour_scale = NeighbourScale(config.region_size)
        spec = FeatureSpec(**config.features) if config.features else FeatureSpec(config.region_size)
        self.extractor = RegionExtractor(spec)
        self._memory: NeighbourMemory | None = None

    @property
    def members(self) -> Sequence["CaptionModel"]:
        return [self]

    @property
    def memory(self) -> NeighbourMemory | None:
        return self._memory

    @memory.setter
    def memory(self, memory: NeighbourMemory | None) -> None:
        if memory is not None:
            memory.check_fits(self.extractor.spec)
            if memory.extractor.spec.fingerprint == self.extractor.spec.fingerprint:
                memory.extractor = self.extractor  # one backbone in memory, and an embedded one serves both
        self._memory = memory

    def get_input_embeddings(self) -> torch.nn.Embedding:
        return self.language_model.embedding

    @classmethod
    def fit_config(cls, config: Any, captions: Iterable[str]) -> None:
        """Fill in what a new model of this family takes from its training captions."""

    def training_inputs(self, references: Sequence[Sequence[str]]) -> dict[str, Tensor]:
        """Further arguments of `forward` that this family derives from each image's captions."""
        return {}

    def frozen_parameters(self, progress: float) -> list[torch.nn.Parameter]:
        """The weights that cross-entropy training leaves alone when the share `progress` of the run is done."""
        return []

    @property
    def has_attributes(self) -> bool:
        return False

    @property
    def _copies_ahead(self) -> bool:
        return self.device.type == "cuda"  # elsewhere a copy that isn't waited for may read freed memory

    def _here(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, non_blocking=self._copies_ahead)

    def retrieve(self, regions: Tensor, region_mask: Tensor | None = None) -> Neighbours | None:
        """The nearest entries of the whole memory."""
        if (memory := self.memory) is None:
            return None
        keys = np.stack([memory.key_of(image) for image in _unpadded(regions, region_mask)])
        rows, distances = memory.search(keys, max(self.config.num_neighbours, RECALLED_ENTRIES))
        return gather_neighbours(memory, rows, distances, self.caption_encoder, self.config)

    def recall(self, encoding: Encoding) -> list[Recalled] | None:
        """The entries behind each image's neighbours, if those came from a memory."""
        neighbours, recalled = encoding.neighbours, []
        if neighbours is None or (memory := neighbours.memory) is None:
            return None
        assert encoding.regions is not None
        assert neighbours.rows is not None
        assert neighbours.row_distances is not None
        images = _unpadded(*encoding.regions)
        for image, rows, distances in zip(images, neighbours.rows, neighbours.row_distances, strict=True):
            entries = [memory[row] for row in rows.tolist() if row != NO_NEIGHBOUR]
            summary = retrieval_key(image, "cosine", self.extractor.spec.pooled)
            closeness = self.neighbour_scale.closeness(summary, memory, entries)
            recalled.append(Recalled(memory, entries, distances[rows != NO_NEIGHBOUR], closeness))
        return recalled

    def region_attention(self, encoding: Encoding, weights: Tensor) -> Tensor:
        """From the decoder's attention (rows, length, items) to that on the image's regions."""
        return weights

    def encode(
        self, regions: Tensor, region_mask: Tensor | None = None, neighbours: Neighbours | None = None, **options: Any
    ) -> Encoding:
        if regions.ndim != 3 or regions.shape[2] != self.config.region_size:
            expected = f"(batch, regions, {self.config.region_size})"
            raise SettingError(f"`regions` must be {expected}, not {tuple(regions.shape)}.")
        if neighbours is None:
            neighbours = self.retrieve(regions, region_mask)
        neighbours = None if neighbours is None else neighbours.to(self.device, self._copies_ahead)
        mask = regions.new_ones(regions.shape[:2]) if region_mask is None else region_mask
        image, summary = self.image_encoder(
            self._here(regions), self._here(mask.bool()), neighbours, self.language_model.embed
        )
        encoding = self._read_image(
            image, summary, **{key: value for key, value in options.items() if value is not None}
        )
        encoding.neighbours, encoding.regions = neighbours, (regions, mask)
        return encoding

    def _read_image(self, image: Nodes, summary: Tensor, **options: Any) -> Encoding:
        for name in options:
            if name not in STEERING_ARGUMENTS:
                raise TypeError(f"{type(self).__name__} got an unexpected argument {name!r}.")
            raise SettingError(f"`{name}` needs an attribute-driven model, and this isn't one.")
        return Encoding(self.language_model.decoder.prepare(image, summary))

    def forward(
        self,
        pixel_values: Tensor | None = None,
        regions: Tensor | None = None,
        region_mask: Tensor | None = None,
        neighbours: Neighbours | None = None,
        input_ids: Tensor | None = None,
        labels: Tensor | None = None,
        attention_mask: Tensor | None = None,
        *,
        pixel_mask: Tensor | None = None,
        encodings: list[Encoding] | None = None,
        cache: DecoderCache | None = None,
        use_cache: bool | None = False,
        label_smoothing: float = 0.0,
        scheduled_sampling: float = 0.0,
        temperature: float = 1.0,
        num_samples: int = 0,
        output_logits: bool = True,
        output_attentions: bool | None = False,
        output_hidden_states: bool | None = False,
        return_dict: bool | None = True,
        **family_inputs: Any,
    ) -> Any:
        """Logits and, with `labels`, the loss of eq. 7. Without `neighbours` the model retrieves its own.

        `labels` align with `input_ids` and are shifted here; -100 is ignored. `input_ids` may hold several
        consecutive rows per image. Training is faster with `output_logits=False`, which skips unlabelled positions.
        With `num_samples` it draws that many `sequences` per image instead, and gives their `token_losses`.
        """
        (encoding,) = encodings or self.encode_members(
            None, pixel_values, pixel_mask, regions, region_mask, neighbours=neighbours, **family_inputs
        )
        if num_samples:
            sequences, losses = self.language_model.sample(
                encoding.context, num_samples, self.max_new_tokens, self.unwritten_ids, temperature
            )
            return CaptionOutput(token_losses=losses, attribute_loss=encoding.attribute_loss, sequences=sequences)
        labels = None if labels is None else torch.as_tensor(labels)
        if input_ids is None:
            input_ids = torch.full((len(encoding), 1), BOS_ID) if labels is None else labels.clamp_min(PAD_ID)
        mask = torch.ones(input_ids.shape) if attention_mask is None else attention_mask[:, -input_ids.shape[1] :]
        input_ids, mask = self._here(input_ids), mask.to("cpu", torch.bool)
        if labels is not None:
            targets, needed = next_labels(labels)
            targets, mask = self._here(targets), mask if output_logits else mask & needed.cpu()
        state = None if cache is None else cache.states[0]
        unrolled = self.language_model.unroll(input_ids, mask, encoding.context, state, scheduled_sampling)
        logits = self.language_model.logits(unrolled.outputs)
        logits = logits if temperature == 1 else logits / temperature

        results: dict[str, Any] = {"attribute_loss": encoding.attribute_loss}
        if labels is not None:
            targets = targets.flatten()[unrolled.positions]
            losses = F.cross_entropy(logits.float(), targets, reduction="none", label_smoothing=label_smoothing)
            loss = losses.sum() / (targets != IGNORED_LABEL).sum().clamp_min(1)
            results["loss"] = loss if encoding.attribute_loss is None else loss + encoding.attribute_loss
            results["token_losses"] = unrolled.padded(losses)
        if output_logits:
            results["logits"] = unrolled.padded(logits)
        if use_cache:
            results["cache"] = DecoderCache([unrolled.state], input_ids.shape[1] + (cache.length if cache else 0))
        if output_attentions and unrolled.attention is not None:
            results["attentions"] = (unrolled.padded(unrolled.attention),)
        output = CaptionOutput(**results)
        return output.to_tuple() if return_dict is False else output

    def _save_parts(
        self,
        folder: Path,
        staging: Path,
        embed_backbone: bool | None = None,
        as_checkpoint: bool = False,
        **options: Any,
    ) -> None:
        stored = copy.deepcopy(self.config)
        wanted = self.config.embed_backbone if embed_backbone is None else embed_backbone
        stored.embed_backbone = wanted and self.extractor.spec.backbone is not None
        place = RUN_FOLDER if as_checkpoint else ""
        stored.backbone_folder = place + BACKBONE_FOLDER if stored.embed_backbone else None
        stored.memory_folder = None if self.memory is None else place + MEMORY_FOLDER
        stored.features = asdict(self.extractor.spec) if self.tokenizer is not None else None
        if stored.backbone_folder == BACKBONE_FOLDER:
            self.extractor.save_backbone(folder / BACKBONE_FOLDER)
        if self.memory is not None and not as_checkpoint:
            self.memory.save(folder / MEMORY_FOLDER)
        PreTrainedModel.save_pretrained(self, staging, **options)
        stored.save_pretrained(staging)

    @classmethod
    def _load(cls, source: ModelSource, **kwargs: Any) -> tuple[Self, dict[str, Any]]:
        if kwargs.get("dtype") in (None, "auto"):  # half precision is a hundred times slower on many CPUs
            kwargs["dtype"] = torch.float32
        kwargs |= {**source.options, "use_safetensors": True, "output_loading_info": True}
        model, report = PreTrainedModel.from_pretrained.__func__(cls, source.name, **kwargs)
        if report["missing_keys"]:
            raise StorageError(f"The model {source} is damaged: it lacks the weight {min(report['missing_keys'])}.")
        for weight in model.parameters():  # as mapped from the file they are unaligned, and sums then round otherwise
            weight.data = weight.data.clone()
        if model.config.features is not None:
            model.tokenizer = CaptionProcessor.from_pretrained(source.name, **source.options).tokenizer
        if model.config.backbone_folder is not None:
            embedded = source.below(model.config.backbone_folder)
            model.extractor = RegionExtractor(model.extractor.spec, embedded.name, **embedded.options)
        else:
            model.extractor = RegionExtractor(model.extractor.spec, **source.access)
        if model.config.memory_folder is not None:
            model.memory = source.below(model.config.memory_folder).memory()
        return model, report


def _unpadded(regions: Tensor, region_mask: Tensor | None) -> list[np.ndarray]:
    images = regions.detach().float().cpu().numpy()
    masks = np.ones(images.shape[:2], bool) if region_mask is None else region_mask.bool().cpu().numpy()
    return [image[mask] for image, mask in zip(images, masks, strict=True)]
