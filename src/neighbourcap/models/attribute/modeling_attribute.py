from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import DataError, SettingError
from ...text.attributes import FIRST_ATTRIBUTE_ID, AttributeVocabulary, frequent_attributes
from ...text.tokenizers import BOS_ID, PAD_ID
from ..modeling_base import CaptionModel, Encoding
from ..refiners import Nodes
from .configuration_attribute import AttributeDrivenConfig
from .decoders import A5Decoder, Att2inDecoder
from .predictors import PREDICTORS, Observation, attribute_sequences, binary_vector

Words = str | Sequence[str] | Sequence[Sequence[str]]


class AttributeDrivenForImageCaptioning(CaptionModel):
    """*Show, Observe and Tell*: one LSTM names attributes, and a second attends to where the first looked."""

    config: AttributeDrivenConfig
    config_class = AttributeDrivenConfig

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
    def has_attributes(self) -> bool:
        return self.predictor is not None

    @classmethod
    def fit_config(cls, config: AttributeDrivenConfig, captions: Iterable[str]) -> None:
        config.attribute_words = frequent_attributes(captions, config.num_attributes)
        if not config.attribute_words:
            raise DataError("The training captions hold no word that could be an attribute.")

    def training_inputs(self, references: Sequence[Sequence[str]]) -> dict[str, Tensor]:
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
        image: Nodes,
        summary: Tensor,
        attribute_labels: Tensor | None = None,
        attributes: Words = (),
        banned_attributes: Words = (),
    ) -> Encoding:
        decoder, variant = self.language_model.decoder, self.config.attribute_variant
        if self.predictor is None:
            if attributes or banned_attributes:
                self._require_predictor()
            return Encoding(decoder.prepare(image, summary))
        context = self.predictor.prepare(image, summary)
        labels = None if attribute_labels is None else attribute_labels.to(self.device)
        given, banned = (self._ids(words, len(summary)) for words in (attributes, banned_attributes))
        sequences = self._choose(context, given, banned)
        if labels is not None and self.training and self.config.true_attribute_share:
            is_true = (torch.rand(len(labels)) < self.config.true_attribute_share).tolist()
            mixed = zip(is_true, _attribute_lists(labels), _attribute_lists(sequences), strict=True)
            sequences = attribute_sequences([true if flag else own for flag, true, own in mixed]).to(self.device)
        observation, loss = self.predictor.observe(context, sequences, labels)

        context_features = Nodes(observation.attention @ image.items, observation.ids != PAD_ID)  # C of eq. 3
        caption_context = decoder.prepare(context_features, summary)
        if variant != "attributes":
            vector = binary_vector(observation.ids, self.attribute_vocabulary.size).to(self.dtype)
            caption_context["attribute_gates" if variant == "a5" else "hidden"] = self.vector_projection(
                vector
            )  # eq. 7
        word = self.attribute_vocabulary.word
        steering = [
            dict.fromkeys(map(word, wanted), 1) | dict.fromkeys(map(word, unwanted), -1)
            for wanted, unwanted in zip(given, banned, strict=True)
        ]
        return Encoding(caption_context, attributes=observation, attribute_loss=loss, steering=steering)

    def region_attention(self, encoding: Encoding, weights: Tensor) -> Tensor:
        if encoding.attributes is None:
            return weights
        # A word looks at attributes, and each of those looked at regions.
        return (weights.unflatten(0, (len(encoding), -1)) @ encoding.attributes.attention[:, None]).flatten(0, 1)

    def _ids(self, words: Words, batch_size: int) -> list[list[int]]:
        """From one list of words for all images, or one list per image."""
        listed: Any = words.split(",") if isinstance(words, str) else words
        per_image = [listed] * batch_size if all(isinstance(word, str) for word in listed) else listed
        if len(per_image) != batch_size:
            raise SettingError(f"There are {batch_size} images but {len(per_image)} lists of attributes.")
        return [self.attribute_vocabulary.ids(image_words) for image_words in per_image]

    def _choose(self, context: Any, given: list[list[int]], banned: list[list[int]]) -> Tensor:
        is_banned = torch.zeros(len(banned), self.attribute_vocabulary.size, dtype=torch.bool)
        for row, (given_ids, banned_ids) in enumerate(zip(given, banned, strict=True)):
            if both := set(given_ids) & set(banned_ids):
                raise SettingError(f"The attribute {self.attribute_vocabulary.word(min(both))!r} is given and banned.")
            is_banned[row, [PAD_ID, BOS_ID, *banned_ids]] = True
        sequences = self.predictor.choose(context, is_banned.to(self.device))
        if not any(given):
            return sequences
        # Given attributes take the place that their frequency gives them, as in training.
        pairs = zip(_attribute_lists(sequences), given, strict=True)
        return attribute_sequences([sorted({*own, *added}) if added else own for own, added in pairs]).to(self.device)

    def _require_predictor(self) -> None:
        if self.predictor is None:
            raise SettingError(
                "This model only attends to regions (attribute_variant='regions'): it has no attributes."
            )

    @torch.no_grad()
    def predict_attributes(self, pixel_values: Tensor | None = None, **inputs: Any) -> list[list[dict[str, Any]]]:
        """Per image, its attributes in the order of prediction: `word`, `score`, and `attention` over the regions."""
        (encoding,) = self.encode_members(pixel_values=pixel_values, **inputs)
        return self.describe_attributes(encoding)

    def describe_attributes(self, encoding: Encoding) -> list[list[dict[str, Any]]]:
        self._require_predictor()
        observation: Observation = encoding.attributes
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
