"""The settings of one call of transformers' `generate`, which come from three places."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from transformers import GenerationConfig

_LIBRARY_MAX_LENGTH = 20
_ABOUT_TOKENS = (
    *("do_sample", "return_dict_in_generate", "min_new_tokens", "bad_words_ids", "suppress_tokens", "sequence_bias"),
    *("no_repeat_ngram_size", "logits_processor", "prefix_allowed_tokens_fn", "stopping_criteria", "streamer"),
)


@dataclass
class SearchSettings:
    stored: GenerationConfig  # the model's
    given: GenerationConfig | None  # takes the place of `stored`
    keywords: dict[str, Any]  # override both

    def __getitem__(self, name: str) -> Any:
        return self.keywords.get(name, getattr(self.given or self.stored, name, None))

    def fill_in(self, max_new_tokens: int, least_beams: int) -> None:
        """Defaults that depend on the model and its decoding. A given config is left as it is."""
        if self.given is not None:
            return
        stored, keywords = self.stored, self.keywords
        # Seq2SeqTrainer writes all of transformers' defaults into the model's config, and 20 tokens are too few.
        is_filled_in = stored.max_length == _LIBRARY_MAX_LENGTH and stored.num_assistant_tokens is not None
        limits = (keywords.get("max_length"), keywords.get("max_new_tokens"), stored.max_new_tokens)
        if not any(limits) and (is_filled_in or not stored.max_length):
            keywords["max_length"] = None
            keywords["max_new_tokens"] = max_new_tokens
        if keywords.get("num_beams") is None:  # the stored beam size mustn't get in the way of what was asked for
            wanted = max(stored.num_beams or 1, keywords.get("num_return_sequences") or 1, least_beams)
            keywords["num_beams"] = 1 if keywords.get("do_sample") else wanted
        if keywords["num_beams"] == 1 and stored.length_penalty is not None:
            keywords.setdefault("length_penalty", 1.0)

    @property
    def has_beams_to_order(self) -> bool:
        return (self["num_beams"] or 1) >= max(2, self["num_return_sequences"] or 1) and not self["do_sample"]

    @property
    def allows_revision(self) -> bool:
        """transformers' own rules and scores are about the tokens that it chose, so other tokens would break them."""
        has_minimum = (self["min_length"] or 0) > (self.stored.min_length or 0)
        return not (has_minimum or any(self[name] for name in _ABOUT_TOKENS))

    def changed(self, **changes: Any) -> "SearchSettings":
        if self.given is None:
            return replace(self, keywords=self.keywords | changes)
        given = copy.deepcopy(self.given)  # transformers warns of settings beside a config
        given.update(**changes)
        return replace(self, given=given, keywords={key: changes.get(key, old) for key, old in self.keywords.items()})

    def run(self, search: Callable[..., Any]) -> Any:
        return search(generation_config=self.given, **self.keywords)
