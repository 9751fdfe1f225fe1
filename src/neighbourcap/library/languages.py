"""XMP holds a caption in several languages. The first that we write is also the default, which most tools show."""

from ..photos.metadata.fields import DESCRIPTION, in_language
from ..photos.metadata.mark import Mark, Origin, Words
from ..photos.metadata.texts import Texts
from .merging import is_open, marked, with_alternative
from .photo import Target
from .text_sidecar import TextSidecar


def is_in_another_language(target: Target, language: str, picture: str) -> bool:
    """Whether the file has a caption of ours that a run in `language` leaves standing. A text file has room for one."""
    if isinstance(target.place, TextSidecar) or target.mark.language == language:
        return False
    return target.is_unedited and not target.mark.caption_origin.shows_another_picture(Origin("", picture))


def wants_translation(target: Target, language: str, now: Origin, renew: bool) -> bool:
    if not target.texts.is_ours(name := in_language(DESCRIPTION, language)):
        return is_open(target.texts, name)
    return Origin(*target.mark.translations.get(language, ())[:2]).is_due(now, renew)


def translated(texts: Texts, language: str, lead: str, caption: str, made_by: Words) -> Texts:
    new = with_alternative(texts, language, lead + caption, caption)
    return marked(new, translations={**(texts.mark or Mark()).translations, language: made_by})
