from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch import Tensor

from ...checking.keywords import added_keywords, keywords_of
from ...checking.sight import Sight
from ...errors import SettingError
from ...memory.keywords import KeywordIndex
from ...memory.memory import Identity
from ..decoders.base import DECODERS
from ..families import not_offered, register_family
from ..modeling_base import CaptionModel
from ..refiners import Nodes
from ..steering_words import steering_words
from ..values import Encoding
from .configuration_aia import AiAConfig
from .copying import CopyingModel
from .pointing import PointingModel

_MOST_WANTED = 20
_SPELLING_ROOM = 16  # in tokens, for a rare word that no training caption had


@register_family("aia")
class AiAForImageCaptioning(CaptionModel):
    """*Neighbours Matter*: the AiA refiner before an FC, UpDown or AoA decoder, which may read open attributes too."""

    config: AiAConfig
    config_class = AiAConfig
    described_as = "an attribute-driven model that predicts attributes"
    steered_by = ("attributes", "banned_attributes")
    known_reports = ("attributes", "keywords")

    def __init__(self, config: AiAConfig) -> None:
        super().__init__(config, DECODERS[config.decoder_type](config))
        if config.open_attributes:
            self.language_model = CopyingModel(config, self.special, self.language_model.decoder)
            self.keywords = KeywordIndex(dict(config.keywords), config.region_size)
        if config.neighbour_pointer:
            self.language_model = PointingModel(config, self.special, self.language_model.decoder)
        self.post_init()

    @property
    def max_new_tokens(self) -> int:
        return super().max_new_tokens + (0 if self.keywords is None else _SPELLING_ROOM)

    @property
    def reports(self) -> tuple[str, ...]:
        return () if self.keywords is None else self.known_reports

    def training_inputs(self, references: Iterable[Sequence[str]]) -> dict[str, Any]:
        return {} if self.keywords is None else {"wants_keyword": False}  # the references may not hold it

    def encode_regions(
        self, batches: Sequence[tuple[Tensor, Tensor | None]], exclude: Sequence[Identity] | None, **inputs: Any
    ) -> Encoding:
        further = {} if self.keywords is None else {"regions": batches[0][0]}
        return super().encode_regions(batches, exclude, **inputs, **further)

    def _read_image(self, image: Nodes, summary: Tensor, **inputs: Any) -> Encoding:
        if self.keywords is None:
            return super()._read_image(image, summary, **inputs)
        given, banned = steering_words(inputs.pop("attributes", ()), inputs.pop("banned_attributes", ()), len(summary))
        if (most := max(map(len, given))) > _MOST_WANTED:
            raise SettingError(f"A caption can be steered towards {_MOST_WANTED} attributes at most, not {most}.")
        shares = self.keywords.shares(inputs.pop("regions")[:, 0], banned)
        if inputs.pop("wants_keyword", self.config.wants_keyword):
            given = [words or own for words, own in zip(given, self.keywords.wanted(shares), strict=True)]
        encoding = super()._read_image(image, summary, **inputs)
        assert isinstance(self.language_model, CopyingModel)
        encoding.context |= self.language_model.read_attributes(self.keywords, shares, given, self.caption_encoder)
        # It writes wanted words by itself, but knows unwanted ones from the photo too.
        encoding.steering, encoding.details = [dict.fromkeys(words, -1) for words in banned], shares
        return encoding

    def _look(self, regions: Tensor, retrieved: Any, wanted: Any, details: Any) -> list[Sight]:
        sights = super()._look(regions, retrieved, wanted, details)
        for sight, listed in zip(sights, self.keywords.listed(details), strict=True) if self.keywords else ():
            for word, share in added_keywords(sight, listed).items():
                sight.asked_for |= sight.words_of(word)
                sight.granted |= dict.fromkeys(sight.words_of(word), share)
        return sights

    def _offered(self, shares: Tensor) -> Callable[[str], bool]:
        """Whether a word is one of the model's keywords, and isn't banned for this image."""
        rows, is_left = self.keywords.rows if self.keywords else {}, (shares > 0).tolist()
        return lambda word: word in rows and is_left[rows[word]]

    def report(self, name: str, encoding: Encoding) -> list[Any]:
        if self.keywords is None:
            raise not_offered(f"return_{name}")
        listed = self.keywords.listed(encoding.details)
        for image, sight in enumerate(encoding.look() if encoding.look else ()):
            listed[image] = keywords_of(sight, listed[image], self._offered(encoding.details[image]))
        if name == "keywords":
            return [list(words) for words in listed]
        return [
            [{"word": word, "score": share, "attention": None} for word, share in words.items()] for words in listed
        ]
