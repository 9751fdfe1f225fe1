"""The limits that hold for every writer's draft: banned words and length."""

from ..checking.banning import has_banned, without_banned
from ..checking.fitting import fitted
from ..checking.word_check import stored_check
from .settings import Settings


def within_limits(draft: str, settings: Settings) -> str:
    """Empty if nothing is left without the banned words."""
    if has_banned(draft, settings.banned_words):
        draft = without_banned(draft, settings.banned_words, stored_check().lexicon if settings.is_english else None)
    return fitted(draft, settings.max_characters or len(draft), settings.is_english)
