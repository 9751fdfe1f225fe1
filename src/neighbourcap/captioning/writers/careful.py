"""A quick writer for every photo, and a large one for those that the first is unsure of, or that hold text."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...checking.fitting import beginnings
from ...checking.sight import Sight
from ...checking.word_check import NO_CHECK
from ...errors import SettingError
from ...storage import digest_json
from ...text.noun_phrases import noun_phrases
from ..draft_cache import drafts_of
from ..evidence import DOUBTFUL_BELOW, describe_truth
from ..kept import keep, kept
from ..reader import Reading
from ..settings import Settings
from .base import Draft, Writer

_TEXTS, _TEXT_FROM = ("text", "sign", "label", "document", "screenshot", "poster", "menu", "handwriting"), 0.6
# The check can't read, so of text it only judges a mere description, with no quotation and no capitals in a sentence.
_READS_NOTHING = re.compile(r'An? (?:[^A-Z"“]|(?<=\. )[A-Z])*')


class CarefulWriter(Writer):
    """`prompt` is for the large writer, and the options of the search are for the quick one."""

    is_slow = True

    def __init__(self, quick: Writer, large: Writer) -> None:
        self.quick, self.large = quick, large
        self.model, self.sources, self.reports, self.name = quick.model, quick.sources, quick.reports, quick.name
        self.remembered = {"careful_model": large.sources[0], **large.remembered}

    def start(self) -> None:
        self.large.start()

    def check(self, settings: Settings) -> None:
        if settings.language:
            raise SettingError("With --careful_model, --language would leave most captions as they are. Use --model.")
        if settings.word_check is False:
            raise SettingError("--careful_model finds the doubtful captions by the check of words, so leave that on.")
        self.large.check(Settings(prompt=settings.prompt))

    def prepare(self, photo: Any) -> Any:
        return self.large.prepare(photo)

    def write(self, readings: Sequence[Reading], settings: Settings) -> list[list[Draft]]:
        """Where the large writer refuses, or gets the subject wrong, the quick one's draft stands."""
        drafts = list(self.quick.write(readings, settings))
        needs = self._needs(readings, drafts)
        prompts = [need and (settings.prompt or need) for need in needs]
        for prompt in dict.fromkeys(filter(None, prompts)):
            sent = [at for at, each in enumerate(prompts) if each == prompt]
            careful = drafts_of(self.large, [readings[at] for at in sent], Settings(prompt=prompt))
            for at, (better, *_) in zip(sent, careful, strict=True):
                sight, (own, *others) = readings[at].sight, drafts[at]
                is_plain = prompt == "short" or (not settings.prompt and _READS_NOTHING.fullmatch(better.text))
                if text := _checked(better.text, own.text, sight) if sight and is_plain else better.text:
                    drafts[at] = [replace(own, text=text, writer=self.large.name), *others]
        return drafts

    def _needs(self, readings: Sequence[Reading], drafts: Sequence[list[Draft]]) -> list[str]:
        """A library's photo is judged once, or each new name would shift a few over the line and load the model."""
        needs = [_need(reading, own[0].text) for reading, own in zip(readings, drafts, strict=True)]
        if all(reading.image.picture for reading in readings):
            keys = [f"needs {digest_json([self.sources, reading.image.picture])}" for reading in readings]
            decided = dict(zip(keys, needs, strict=True)) | (earlier := kept(keys))
            keep({key: value for key, value in decided.items() if key not in earlier})
            needs = [decided[key] for key in keys]
        return ["" if each.sight and each.sight.is_taught else need for each, need in zip(readings, needs, strict=True)]

    def fingerprint(self) -> Any:
        return [self.quick.fingerprint(), self.large.fingerprint()]

    def stored_settings(self) -> dict[str, Any]:
        return self.quick.stored_settings()

    def vocabulary(self) -> Sequence[str]:
        return self.quick.vocabulary()

    def request(self, reading: Reading, settings: Settings) -> None:
        return None


def _checked(text: str, quick: str, sight: Sight) -> str:
    """The large writer says more, and so gets more wrong. Its draft ends before the first noun that is doubtful."""

    def is_likely(each: str) -> bool:
        ends = {phrase.end for phrase in noun_phrases(each)}
        chances = (chance for claim, chance in sight.judge(each) if claim.end in ends and chance is not None)
        return min(chances, default=1) >= DOUBTFUL_BELOW

    cuts = [cut for cut in beginnings(text) if len(cut.split()) > 2]  # "A man" is true, and of no use
    return max(filter(is_likely, [text, *cuts]), key=len, default="" if is_likely(quick) else text)


def _need(reading: Reading, draft: str) -> str:
    """The preset that the large writer is to be asked with, if any."""
    if (sight := reading.sight) is None:
        raise SettingError(f"--careful_model needs a model that has the check of words turned on. {NO_CHECK}")
    if any(sight.true[sight.lexicon.rows[word]] >= _TEXT_FROM for word in _TEXTS):
        return "alt"
    return "short" if describe_truth(sight, draft)["confidence"] < DOUBTFUL_BELOW else ""
