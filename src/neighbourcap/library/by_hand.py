"""Writing the caption that a person gave a photo in a review, and taking it back."""

from ..errors import SettingError
from ..photos.metadata.mark import BY_HAND, Origin
from ..photos.metadata.texts import Texts
from ..photos.metadata.xmp import NOT_XML
from ..text.caption_limits import MAX_CAPTION_CHARACTERS
from .deciding import keywords_of
from .inputs import Input
from .keyword_edits import NO_EDITS, KeywordEdits, with_edited_keywords
from .library import Library, PhotoText
from .merging import marked, with_our_keywords
from .photo import Photo, Target
from .sink import Row
from .undoing import before_review, put_back, taken_back

Edits = tuple[KeywordEdits, KeywordEdits]  # as they were, and as they are to be


def write_by_hand(
    library: Library, item: Input, caption: str, row: Row | None = None, edits: Edits = (NO_EDITS, NO_EDITS)
) -> None:
    """Store a person's caption, which no later run replaces. The keywords of `row` go with it, if wanted."""
    if not 0 < len(caption := NOT_XML.sub(" ", caption).strip()) <= MAX_CAPTION_CHARACTERS:
        raise SettingError(f"A caption must have between 1 and {MAX_CAPTION_CHARACTERS:,} characters.")
    said = [each for each in (row or {}).get("names") or () if each["name"].casefold() in caption.casefold()]

    def reviewed(photo: Photo, target: Target) -> Texts:
        lead, origin = library.writing.lead_for(target), Origin("", photo.picture)
        bare, gets_keywords = caption.removeprefix(lead), bool(row and library.writing.keywords)
        new = target.captioned(target.start(gets_keywords or edits[0] != edits[1]), lead + bare, lead + bare, bare)
        if row and gets_keywords:
            new = library.writing.with_keywords(new, target, origin, keywords_of({**row, "names": said}))
        new = with_edited_keywords(new, *edits)
        return marked(
            new,
            mode=BY_HAND,
            prefix=lead,
            caption_origin=origin,
            writer="",
            before_review=before_review(target.texts),
        )

    library.change(item, reviewed)


def take_back(
    library: Library,
    item: Input,
    caption: str,
    previous: PhotoText | None,
    edits: KeywordEdits = NO_EDITS,
    had_keywords: bool = True,
) -> None:
    """Each file that holds this caption by hand gets back its own. `previous` is for one that doesn't know it.

    Our keywords go too, unless the photo had some before.
    """

    def earlier(_: Photo, target: Target) -> Texts:
        texts, lead = target.texts, library.writing.lead_for(target)
        if not PhotoText(texts.caption.removeprefix(lead), [], False, texts.caption).says(caption):
            return texts
        texts = with_edited_keywords(texts, edits, NO_EDITS)
        if not had_keywords and target.mark.keywords_origin:
            texts = marked(with_our_keywords(texts, (), ()), keywords_origin=None, spared=())
        if target.mark.before_review:
            return taken_back(texts)
        return put_back(
            texts,
            previous.as_stored or lead + previous.caption if previous else "",
            bool(previous and previous.is_ours),
        )

    library.change(item, earlier)
