from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import DataError
from ..families import not_offered, register_family
from ..modeling_base import CaptionModel
from ..refiners import Nodes
from ..steering_words import Words, steering_words
from ..values import CaptionOutput, Encoding
from .configuration_attribute import AttributeDrivenConfig
from .decoders import A5Decoder, Att2inDecoder
from .predictors import PREDICTORS, Observation, attribute_sequences, binary_vector
from .vocabulary import FIRST_ATTRIBUTE_ID, SPECIAL, AttributeVocabulary, attribute_scores, frequent_attributes


@dataclass
class AttributeOutput(CaptionOutput):
    attribute_loss: Tensor | None = None


@register_family("attribute")
class AttributeDrivenForImageCaptioning(CaptionModel):
    """*Show, Observe and Tell*: one LSTM names attributes, and a second attends to where the first looked."""

    config: AttributeDrivenConfig
    config_class = AttributeDrivenConfig
    output_class = AttributeOutput

    def __init__(self, config: AttributeDrivenConfig) -> None:
        variant = config.attribute_variant
        super().__init__(config, A5Decoder(config) if variant == "a5" else Att2inDecoder(config))
        self.attribute_vocabulary = AttributeVocabulary(config.attribute_words)
        count, size = len(config.attribute_words), self.attribute_vocabulary.size
        self.predictor: Any = None if variant == "regions" else PREDICTORS[config.attribute_predictor](config, size)
        self.vector_projection: nn.Module = nn.Identity()
        if variant == "a5":
            self.vector_projection = nn.Linear(count, 5 * config.hidden_size, bias=False)
        elif variant == "full" and count != config.hidden_size:
            self.vector_projection = nn.Linear(count, config.hidden_size)
            nn.init.normal_(self.vector_projection.weight, std=0.5 * config.max_attributes**-0.5)  # few inputs are on
        self.post_init()

    @property
    def reports(self) -> tuple[str, ...]:
        return () if self.predictor is None else ("attributes", "keywords")

    @property
    def is_steerable(self) -> bool:
        return self.predictor is not None

    @classmethod
    def fit_config(cls, config: AttributeDrivenConfig, captions: Iterable[str]) -> None:
        config.attribute_words = frequent_attributes(captions, config.num_attributes)
        if not config.attribute_words:
            raise DataError("The training captions hold no word that could be an attribute.")

    def training_inputs(self, references: Iterable[Sequence[str]]) -> dict[str, Tensor]:
        if self.predictor is None:
            return {}
        true = [self.attribute_vocabulary.ids_in(captions)[: self.config.max_attributes] for captions in references]
        return {"attribute_labels": attribute_sequences(true)}

    def frozen_parameters(self, progress: float) -> list[nn.Parameter]:
        """In staged training the inference module learns first, and then the generation module alone."""
        if self.predictor is None or not self.config.attribute_stage_share:
            return []
        if progress < self.config.attribute_stage_share:
            return [*self.language_model.parameters(), *self.vector_projection.parameters()]
        return [*self.image_encoder.parameters(), *self.predictor.parameters()]

    def _read_image(  # type: ignore[override]
        self,
        regions: Tensor,
        image: Nodes,
        summary: Tensor,
        attribute_labels: Tensor | None = None,
        attributes: Words = (),
        banned_attributes: Words = (),
    ) -> Encoding:
        decoder, variant = self.language_model.decoder, self.config.attribute_variant
        if self.predictor is None:
            if attributes or banned_attributes:
                raise not_offered("attributes" if attributes else "banned_attributes")
            return Encoding(decoder.prepare(image, summary))
        context = self.predictor.prepare(image, summary)
        labels = None if attribute_labels is None else attribute_labels.to(self.device)
        steered = steering_words(attributes, banned_attributes, len(summary))
        given, banned = (list(map(self.attribute_vocabulary.ids, words)) for words in steered)
        sequences = self._choose(context, given, banned)
        if labels is not None and self.training and self.config.true_attribute_share:
            is_true = (torch.rand(len(labels)) < self.config.true_attribute_share).tolist()
            mixed = zip(is_true, _attribute_lists(labels), _attribute_lists(sequences), strict=True)
            sequences = attribute_sequences([true if flag else own for flag, true, own in mixed]).to(self.device)
        observation, loss = self.predictor.observe(context, sequences, labels)

        context_features = Nodes(observation.attention @ image.items, observation.ids != SPECIAL.pad)  # C of eq. 3
        caption_context = decoder.prepare(context_features, summary)
        if variant != "attributes":
            vector = binary_vector(observation.ids, self.attribute_vocabulary.size).to(self.dtype)
            place = "attribute_gates" if variant == "a5" else "hidden"
            caption_context[place] = self.vector_projection(vector)  # eq. 7
        word = self.attribute_vocabulary.word
        steering = [
            dict.fromkeys(map(word, wanted), 1) | dict.fromkeys(map(word, unwanted), -1)
            for wanted, unwanted in zip(given, banned, strict=True)
        ]
        losses = {} if loss is None else {"attribute_loss": loss}
        return Encoding(caption_context, steering=steering, losses=losses, details=observation)

    def region_attention(self, encoding: Encoding, ids: Tensor) -> Tensor | None:
        weights = super().region_attention(encoding, ids)
        if weights is None or encoding.details is None:
            return weights
        # A word looks at attributes, and each of those looked at regions.
        return (weights.unflatten(0, (len(encoding), -1)) @ encoding.details.attention[:, None]).flatten(0, 1)

    def _choose(self, context: Any, given: list[list[int]], banned: list[list[int]]) -> Tensor:
        is_banned = torch.zeros(len(banned), self.attribute_vocabulary.size, dtype=torch.bool)
        for row, banned_ids in enumerate(banned):
            is_banned[row, [*SPECIAL.unwritten, *banned_ids]] = True
        sequences = self.predictor.choose(context, is_banned.to(self.device))
        if not any(given):
            return sequences
        # Given attributes take the place that their frequency gives them, as in training.
        pairs = zip(_attribute_lists(sequences), given, strict=True)
        return attribute_sequences([sorted({*own, *added}) if added else own for own, added in pairs]).to(self.device)

    @torch.no_grad()
    def predict_attributes(self, pixel_values: Tensor | None = None, **inputs: Any) -> list[list[dict[str, Any]]]:
        """Per image, its attributes in the order of prediction: `word`, `score`, and `attention` over the regions."""
        return self.report("attributes", self.encode(pixel_values=pixel_values, **inputs))

    def score_report(self, name: str, values: Mapping[str, Any], references: Mapping[str, list[str]]) -> dict[str, Any]:
        return attribute_scores(self.attribute_vocabulary, values, references) if name == "keywords" else {}

    def report(self, name: str, encoding: Encoding) -> list[list[Any]]:
        if self.predictor is None:
            raise not_offered(f"return_{name}")
        observation: Observation = encoding.details
        if name == "keywords":
            return [list(map(self.attribute_vocabulary.word, ids)) for ids in _attribute_lists(observation.ids)]
        return [
            [
                {"word": self.attribute_vocabulary.word(attribute), "score": score, "attention": weights}
                for attribute, score, weights in zip(*image, strict=True)
                if attribute >= FIRST_ATTRIBUTE_ID
            ]
            for image in zip(*(part.tolist() for part in observation), strict=True)
        ]


def _attribute_lists(sequences: Tensor) -> list[list[int]]:
    return [[token for token in row if token >= FIRST_ATTRIBUTE_ID] for row in sequences.tolist()]
