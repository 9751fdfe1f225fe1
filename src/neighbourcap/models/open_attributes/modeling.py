"""A captioner whose decoder also reads the photo's best keywords."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

from ...errors import SettingError
from ...memory.keywords import KeywordIndex
from ..decoders.base import Decoder
from ..modeling_base import CaptionModel
from ..refiners import Nodes
from ..steering_words import steering_words
from ..values import Encoding
from .copying import CopyingModel

_MOST_WANTED = 20
_SPELLING_ROOM = 16  # in tokens, for a rare word that no training caption had


class WithOpenAttributes(CaptionModel):
    """Changes nothing unless the config has `open_attributes`."""

    config: Any

    def __init__(self, config: Any, decoder: Decoder) -> None:
        super().__init__(config, decoder)
        if config.open_attributes:
            self.language_model = CopyingModel(config, self.special, decoder)
            self.keywords = KeywordIndex(dict(config.keywords), config.region_size)

    @property
    def is_steerable(self) -> bool:
        return self.keywords is not None

    @property
    def max_new_tokens(self) -> int:
        return super().max_new_tokens + (0 if self.keywords is None else _SPELLING_ROOM)

    def training_inputs(self, references: Iterable[Sequence[str]]) -> dict[str, Any]:
        return {} if self.keywords is None else {"wants_keyword": False}  # the references may not hold it

    def _read_image(self, regions: Tensor, image: Nodes, summary: Tensor, **inputs: Any) -> Encoding:
        if self.keywords is None:
            return super()._read_image(regions, image, summary, **inputs)
        given, banned = steering_words(inputs.pop("attributes", ()), inputs.pop("banned_attributes", ()), len(summary))
        if (most := max(map(len, given))) > _MOST_WANTED:
            raise SettingError(f"A caption can be steered towards {_MOST_WANTED} attributes at most, not {most}.")
        shares = self.keywords.shares(regions[:, 0], banned)
        if inputs.pop("wants_keyword", self.config.wants_keyword):
            given = [words or own for words, own in zip(given, self.keywords.wanted(shares), strict=True)]
        encoding = super()._read_image(regions, image, summary, **inputs)
        assert isinstance(self.language_model, CopyingModel)
        encoding.context |= self.language_model.read_attributes(self.keywords, shares, given, self.caption_encoder)
        # It writes wanted words by itself, but knows unwanted ones from the photo too.
        encoding.steering = [dict.fromkeys(words, -1) for words in banned]
        return encoding
