"""transformers' search, with the guides."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from .banned_words import BannedWords
from .consensus import Consensus
from .guide import Guide, Request
from .max_characters import MaxCharacters
from .min_length import NoFiller
from .names import Names
from .neighbour_words import NeighbourWords
from .repeated_words import RepeatedWords
from .settings import SearchSettings
from .steering import Steering
from .taught_caption import TaughtCaption
from .whole_text import WholeText

# Each works on the result of those before it.
GUIDES: list[type[Guide]] = [
    *(WholeText, NoFiller, RepeatedWords, NeighbourWords, Consensus, TaughtCaption),
    *(Steering, BannedWords, MaxCharacters, Names),
]
PLAIN_SEARCH: dict[str, Any] = {"neighbour_words": False, "consensus": False, "repeated_word_penalty": 0}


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
        steps = [guide for guide in self.guides if type(guide).__call__ is not Guide.__call__]
        settings.keywords["logits_processor"] = LogitsProcessorList(
            [*steps, *(settings.keywords.get("logits_processor") or ())]
        )
        output = self._choosing() if least_beams > 1 and settings.has_beams_to_order else settings.run(self._generate)
        self._trim(output if isinstance(output, Tensor) else output.sequences)
        return output

    def texts(self, ids: Tensor) -> list[str]:
        texts, per_image = self.request.text.texts(ids), len(ids) // len(self.request.prompts)
        for guide in self.guides:
            texts = [guide.reword(row // per_image, text) for row, text in enumerate(texts)]
        return texts

    def believed(self, ids: Tensor, scores: Tensor) -> Tensor:
        """The log-probabilities of the token after `ids`, from the model's own `scores`."""
        for guide in self.guides:
            scores = guide(ids, scores) if guide.is_belief else scores
        return scores

    def _choosing(self) -> Any:
        """Ask for every beam, and give back what the caller asked for in the guides' order."""
        settings = self._settings
        beams, wanted = settings["num_beams"], settings["num_return_sequences"] or 1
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
