"""What a model that follows prompts is asked. It never holds a taught name, so a new name changes no request."""

from typing import NamedTuple

from ...checking.keywords import LISTED_FROM
from ..reader import Reading
from ..settings import Settings


class Prompt(NamedTuple):
    text: str
    tokens: int  # that the answer may have
    sentences: int | None = None  # that are kept of it
    characters: int | None = None
    is_prose: bool = True  # the user's own words may ask for a list of tags
    tells_keywords: bool = False


PRESETS = {
    "short": Prompt("Write a one-sentence caption for this photo.", 48, sentences=1, tells_keywords=True),
    "alt": Prompt(
        "Write a one-sentence caption for this photo, including its main text.",
        96,
        sentences=3,
        characters=250,  # all that the alt text's field holds
    ),
    "long": Prompt("Describe this image in detail.", 200),
    "training": Prompt(
        "Describe this image in detail: first its subject and what that is doing, then the setting and the lighting.",
        100,
        sentences=3,
    ),
}
_OWN_WORDS_TOKENS = 300
_LANGUAGES = """
    ar:Arabic bg:Bulgarian bn:Bengali ca:Catalan cs:Czech cy:Welsh da:Danish de:German el:Greek en:English es:Spanish
    et:Estonian eu:Basque fa:Persian fi:Finnish fr:French ga:Irish he:Hebrew hi:Hindi hr:Croatian hu:Hungarian
    id:Indonesian is:Icelandic it:Italian ja:Japanese ko:Korean lt:Lithuanian lv:Latvian ms:Malay nb:Norwegian
    nl:Dutch no:Norwegian pl:Polish pt:Portuguese ro:Romanian ru:Russian sk:Slovak sl:Slovenian sr:Serbian sv:Swedish
    sw:Swahili ta:Tamil th:Thai tr:Turkish uk:Ukrainian ur:Urdu vi:Vietnamese zh:Chinese
"""
_NAMES = {pair[:2]: pair[3:] for pair in _LANGUAGES.split()}


def language_name(code: str) -> str:
    first = code.partition("-")[0]
    if first not in _NAMES:
        return f"the language with the ISO 639 code {code}"
    return _NAMES[first] if code == first else f"{_NAMES[first]} ({code})"


def prompt_for(settings: Settings) -> Prompt:
    prompt = PRESETS.get(settings.prompt or "short") or Prompt(settings.prompt, _OWN_WORDS_TOKENS, is_prose=False)
    if settings.language:
        prompt = prompt._replace(text=f"{prompt.text} Answer in {language_name(settings.language)}.")
    prompt = prompt._replace(tells_keywords=prompt.tells_keywords and settings.is_english)
    usual = prompt.tokens * (1 if settings.is_english else 3)  # other languages take more tokens for as many words
    return prompt._replace(tokens=settings.generation.get("max_new_tokens") or usual)


def words_for(reading: Reading, prompt: Prompt) -> str:
    """Keywords make a draft truer, but the neighbours' captions get copied, so those aren't told.

    Only what the check sees by itself is told, and not what the memory vouches for, such as a dog called Cookie.
    """
    if not (prompt.tells_keywords and (sight := reading.sight)):
        return prompt.text
    rows = {word: sight.lexicon.row_of(word) for word in reading.keywords or ()}
    seen = [word for word, row in rows.items() if row is not None and sight.true[row] >= LISTED_FROM]
    return f"It may show: {', '.join(seen)}. {prompt.text}" if seen else prompt.text
