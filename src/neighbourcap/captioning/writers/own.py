"""The writer for this package's own models: both papers' families, and ensembles of them."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import regex
import torch

from ...checking.lexicon import COLOURS
from ...memory.retriever import Retrieved
from ...models.captioner import Captioner
from ...models.families import STEERING
from ...models.search.search import Search
from ...models.stored_files import STARTER, STARTER_FOLDER
from ...models.values import Encoding
from ...storage import digest_bytes
from ...text.caption_encoder import pad_ids
from ...text.kinds import is_known, is_person
from ...text.words import FUNCTION_WORDS
from ..reader import Reading
from ..settings import Settings
from .base import Draft, Writer

_OWN_WORD_FROM = math.log(1e-3)  # the model alone would hardly have written a less likely word
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}]+(?:['-]\w+)*", regex.V1)
_SHARED = ("max_characters", "banned_words", "word_check", "neighbour_words")  # settings that its guides read too


class OwnWriter(Writer):
    """Its drafts follow the memory, and take less time than the backbone, so they aren't cached."""

    def __init__(self, model: Captioner) -> None:
        self.model, self.reports, self.can_fork = model, model.reports, model.device.type == "cpu"
        self.sources = [part.name_or_path for part in model.parts]
        self.name = " + ".join(map(_name_of, self.sources))

    def write(self, readings: Sequence[Reading], settings: Settings) -> list[list[Draft]]:
        encoding, search = self._search(readings, settings)
        texts = self.model.caption_encoder.texts(search.run(self.model.max_new_tokens))
        reports = {name: self.model.report(name, encoding) for name in self.reports if name in settings.evidence}
        count = len(texts) // len(readings)
        return [
            [Draft(text, {name: own[at] for name, own in reports.items()}) for text in texts[at * count :][:count]]
            for at in range(len(readings))
        ]

    def _search(self, readings: Sequence[Reading], settings: Settings) -> tuple[Encoding, Search]:
        options = {**settings.generation, **{name: getattr(settings, name) for name in _SHARED}}
        # Kept from its noun or its ending, the search finds a false one. So the text stage mends the true draft.
        options["banned_words"] = [word for word in settings.banned_words if not _is_noun(word.lower())]
        options["max_characters"] = None if readings[0].sight else settings.max_characters
        steering = {name: options.pop(name) for name in STEERING if name in options}
        neighbours = [reading.neighbours for reading in readings] if readings[0].neighbours else None
        encoding = self.model.encode([reading.image for reading in readings], neighbours=neighbours, **steering)
        if readings[0].sight:
            encoding.look = lambda: [reading.sight for reading in readings]
        prompts = self.model.caption_encoder.prompts([settings.text] * len(readings))
        return encoding, self.model.search(encoding, **prompts, **options | {"return_dict_in_generate": False})

    def explain(self, readings: Sequence[Reading], texts: Sequence[str], settings: Settings) -> list[dict[str, Any]]:
        (encoding, search), encoder = self._search(readings, settings), self.model.caption_encoder
        pad, start, end, _ = encoder.special
        ids = pad_ids([[start, *tokens, end] for tokens in encoder.tokens(texts)], pad).to(self.model.device)
        attention = self.model.region_attention(encoding, ids) if "words" in settings.evidence else None
        own = search.logits_of(ids)[:, :-1].float().log_softmax(-1)
        mixed = torch.stack([search.believed(ids[:, : step + 1], own[:, step]) for step in range(own.shape[1])], dim=1)
        own, mixed = (scores.gather(2, ids[:, 1:, None]).squeeze(2).cpu() for scores in (own, mixed))
        described = []
        for row, written in enumerate(encoder.special.is_real(ids)[:, 1:].cpu()):
            words, sources = [], _sources(readings[row * len(readings) // len(ids)].neighbours)
            for word, steps in _words([encoder.pieces[token] for token in ids[row, 1:].tolist()]):
                is_rare = own[row, steps].sum() < _OWN_WORD_FROM and word.lower() not in FUNCTION_WORDS
                looked = None if attention is None else attention[row, steps].float().mean(0).tolist()
                source = sources.get(word.lower()) if is_rare else None
                words.append({"word": word, "attention": looked, "source": source})
            copied = {word["word"]: word["source"] for word in words if word["source"] is not None}
            confidence = float(mixed[row, written].mean().exp())
            described.append({"confidence": confidence, "copied_words": copied, "words": words})
        return described

    def fingerprint(self) -> Any:
        return [digest_bytes(weight.float().cpu().numpy().tobytes()) for weight in self.model.state_dict().values()]

    def stored_settings(self) -> dict[str, Any]:
        stored = {name: self.model.setting(name) for name in ("neighbour_words", "consensus")}
        if penalty := self.model.setting("repeated_word_penalty"):
            stored["repeated_word_penalty"] = penalty
        return stored | {"num_beams": self.model.generation_config.num_beams}

    def vocabulary(self) -> Sequence[str]:
        things = [word for part in self.model.parts if part.keywords for word in part.keywords.words]
        return [*(token.replace("Ġ", " ") for token in self.model.tokenizer.get_vocab()), *things]


def _name_of(source: str) -> str:
    path = Path(source)
    return STARTER if path == STARTER_FOLDER else path.name if path.is_absolute() else source or "unsaved"


def _is_noun(word: str) -> bool:
    return word not in COLOURS and (is_known(word) or is_person(word))


def _words(pieces: list[bytes]) -> Iterator[tuple[str, slice]]:
    """Each word, and the tokens that spell it."""
    text, ends = b"".join(pieces).decode(errors="surrogateescape"), np.cumsum([len(piece) for piece in pieces])
    for word in _WORD.finditer(text):
        start, end = (len(text[:at].encode(errors="surrogateescape")) for at in word.span())
        yield word[0], slice(int(np.searchsorted(ends, start, side="right")), int(np.searchsorted(ends, end)) + 1)


def _sources(image: Retrieved | None) -> dict[str, str]:
    """For each word of the neighbours' captions, the closest entry that has it."""
    farthest_first = [image.entries[index] for index in np.argsort(image.closeness)] if image else []
    return {
        word.lower(): entry.image_id for entry in farthest_first for word in _WORD.findall(" ".join(entry.captions))
    }
