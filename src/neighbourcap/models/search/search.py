"""transformers' search, with the guides."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from ...text.caption_encoder import pad_ids
from .banned_words import BannedWords
from .checked_words import CheckedWords
from .consensus import Consensus
from .guide import Guide, Request
from .max_characters import MaxCharacters
from .min_length import NoFiller
from .neighbour_words import NeighbourWords
from .repeated_words import RepeatedWords
from .settings import SearchSettings
from .steering import Steering
from .taught_caption import TaughtCaption
from .whole_text import WholeText

# Each works on the result of those before it.
GUIDES: list[type[Guide]] = [
    *(WholeText, NoFiller, RepeatedWords, NeighbourWords, Consensus, TaughtCaption),
    *(CheckedWords, Steering, BannedWords, MaxCharacters),
]
PLAIN_SEARCH: dict[str, Any] = dict.fromkeys(("neighbour_words", "consensus", "word_check"), False) | {
    "repeated_word_penalty": 0
}
_SPARE_REVISIONS = 3  # in case the best ones need too many tokens


def guide_options() -> dict[str, Any]:
    return {name: default for guide in GUIDES for name, default in guide.options.items()}


class Search:
    """`generate` is transformers' own. `logits_of` gives the model's logits (rows, length, vocabulary) for ids."""

    def __init__(
        self,
        request: Request,
        settings: SearchSettings,
        generate: Callable[..., Any],
        logits_of: Callable[[Tensor], Tensor],
    ) -> None:
        self.request, self._settings, self._generate, self.logits_of = request, settings, generate, logits_of
        self.guides = [guide for kind in GUIDES if (guide := kind.for_request(request)) is not None]

    def run(self, longest: int) -> Any:
        """What `generate` returns. `longest` is the model's usual limit of tokens."""
        for guide in self.guides:
            longest = guide.longest(longest)
        settings, least_beams = self._settings, max(guide.least_beams for guide in self.guides)
        settings.fill_in(longest, least_beams)
        revisers = [g for g in self.guides if type(g).revise is not Guide.revise and settings.allows_revision]
        steps = [guide for guide in self.guides if type(guide).__call__ is not Guide.__call__]
        settings.keywords["logits_processor"] = LogitsProcessorList(
            [*steps, *(settings.keywords.get("logits_processor") or ())]
        )
        wanted = settings["num_return_sequences"] or 1
        if least_beams > 1 and settings.has_beams_to_order:
            output = self._choosing(settings["num_beams"] if revisers else wanted)
        else:
            output = settings.run(self._generate)
        self._trim(output if isinstance(output, Tensor) else output.sequences)
        return self._revised(output, revisers, wanted) if revisers else output

    def believed(self, ids: Tensor, scores: Tensor) -> Tensor:
        """The log-probabilities of the token after `ids`, from the model's own `scores`."""
        for guide in self.guides:
            scores = guide(ids, scores) if guide.is_belief else scores
        return scores

    def _revised(self, ids: Tensor, revisers: list[Guide], wanted: int) -> Tensor:
        """The `wanted` best captions of each image. One that no guide changed keeps its tokens."""
        encoder, special, rows = self.request.text, self.request.special, []
        settings, prompts = self._settings, self.request.prompts
        longest = settings["max_new_tokens"] or (settings["max_length"] or ids.shape[1]) - prompts.shape[1]
        for image, own in enumerate(ids.split(len(ids) // len(prompts))):
            drafts = encoder.texts(own)
            texts, tokens = drafts, dict(zip(drafts[::-1], own.tolist()[::-1], strict=True))
            for guide in revisers:
                texts = guide.revise(image, texts, partial(self._allows, image))
            padding = [token for token in prompts[image].tolist() if token == special.pad]
            for text in texts[: wanted + _SPARE_REVISIONS]:
                new = [*padding, special.start, *encoder.tokens([text])[0], special.end]
                if len(new) <= prompts.shape[1] + longest and set(new[len(padding) + 1 :]).isdisjoint(
                    special.unwritten
                ):
                    tokens.setdefault(text, new)
            best = [text for text in dict.fromkeys([*texts, *drafts]) if text in tokens]
            rows += [tokens[text] for text in [*best, *drafts][:wanted]]
        return pad_ids(rows, special.pad).to(ids.device)

    def _allows(self, image: int, text: str) -> bool:
        return all(guide.allows(image, text) for guide in self.guides)

    def _choosing(self, wanted: int) -> Any:
        """Ask for every beam, and give back the `wanted` first in the guides' order."""
        settings, beams = self._settings, self._settings["num_beams"]
        everything = settings.changed(num_return_sequences=beams, return_dict_in_generate=True, output_scores=True)
        output = everything.run(self._generate)
        texts, scores = self.request.text.texts(output.sequences), output.sequences_scores.float().cpu().numpy()
        rows = []
        for image, start in enumerate(range(0, len(texts), beams)):
            order = list(range(beams))
            for guide in self.guides:
                order = guide.choose(image, texts[start : start + beams], scores[start : start + beams], order)
            rows += [start + beam for beam in order[:wanted]]
        if not settings["return_dict_in_generate"]:
            return output.sequences[rows]
        parts = {name: output[name][rows] for name in ("sequences", "sequences_scores", "beam_indices")}
        unwanted = {} if settings["output_scores"] else {"scores": None, "sequences_scores": None}
        return type(output)(**{**output, **parts, **unwanted})

    def _trim(self, ids: Tensor) -> None:
        special, begun = self.request.special, self.request.prompts.shape[1]

        @cache
        @torch.no_grad()
        def next_tokens() -> list[int]:
            return self.believed(ids, self.logits_of(ids)[:, -1].float().log_softmax(1)).argmax(1).tolist()

        def following(row: int, length: int) -> int:
            return special.end if length < ids.shape[1] else next_tokens()[row]

        for row, tokens in enumerate(ids.tolist()):
            length = next(
                (at for at in range(begun, len(tokens)) if tokens[at] in (special.end, special.pad)), len(tokens)
            )
            after = partial(following, row, length)
            if (kept := max(begun, min(guide.kept_tokens(tokens[:length], after) for guide in self.guides))) < length:
                ids[row, kept], ids[row, kept + 1 :] = special.end, special.pad
