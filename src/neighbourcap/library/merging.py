"""How a caption and keywords join what a file says already, without losing a person's."""

import textwrap
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from ..data.metadata.reading import TIFF_DESCRIPTION, is_filler
from ..data.metadata.texts import HIERARCHY, IPTC_KEYWORDS, SUBJECT, TAGS_LIST, Mark, Texts, text_digest

MAX_ALT_TEXT_CHARACTERS = 250


def marked(texts: Texts, **changes: Any) -> Texts:
    return replace(texts, mark=replace(texts.mark or Mark(), **changes))


def with_caption(texts: Texts, caption: str, alt_text: str) -> Texts:
    """The alt text and the older fields for a caption follow it, unless a person gave them words of their own."""
    copies = {tag: caption for tag, copy in texts.copies.items() if _is_copy(copy, texts.caption, caption)}
    new = replace(texts, caption=caption, copies={**texts.copies, **copies})
    if texts.alt_text and text_digest(texts.alt_text) != (texts.mark or Mark()).alt_digest:
        return marked(new, digest=text_digest(caption))
    if len(alt_text) > MAX_ALT_TEXT_CHARACTERS:
        alt_text = textwrap.wrap(alt_text, MAX_ALT_TEXT_CHARACTERS)[0]
    return marked(replace(new, alt_text=alt_text), digest=text_digest(caption), alt_digest=text_digest(alt_text))


def _is_copy(copy: str, old_caption: str, new_caption: str) -> bool:
    # EXIF names no encoding, and ExifTool shows "?" for what isn't UTF-8. Writing that back would garble it.
    return is_filler(copy) or (copy == old_caption and not ("?" in copy and copy in new_caption))


def with_our_keywords(texts: Texts, keywords: Sequence[str]) -> Texts:
    """They take the place of our earlier ones. One that a person has removed doesn't come back."""
    mark, lists = texts.mark or Mark(), [words for tag, words in texts.keyword_lists.items() if tag != IPTC_KEYWORDS]
    ours = [word for word in mark.keywords or () if lists and all(word in words for words in lists)]
    declined = (*mark.declined, *(word for word in mark.keywords or () if word not in ours))
    taken = {word.casefold() for word in (*texts.keywords, *declined) if word not in ours}
    added = tuple(word for word in keywords if word.casefold() not in taken)
    added = tuple(ours) if set(added) == set(ours) else added  # another order isn't worth a write
    return marked(
        _edited(texts, [word for word in ours if word not in added], added), keywords=added, declined=declined
    )


def with_own_keywords(texts: Texts, keywords: Sequence[str]) -> Texts:
    """A person's choice of all the keywords."""
    mark, removed = texts.mark or Mark(), [word for word in texts.keywords if word not in keywords]
    new = _edited(texts, removed, [word for word in keywords if word not in texts.keywords])
    declined = tuple(word for word in (*mark.declined, *removed) if word not in keywords)
    return marked(
        new, keywords=mark.keywords and tuple(word for word in mark.keywords if word in keywords), declined=declined
    )


def _edited(texts: Texts, removed: Collection[str], added: Sequence[str]) -> Texts:
    """Tools read only the first list that they find. So all lists are edited, and a new one starts with the others'."""
    lists = dict(texts.keyword_lists)
    if added:
        lists.setdefault(SUBJECT, lists.get(IPTC_KEYWORDS, ()))
        if TAGS_LIST not in lists:
            lists.setdefault(HIERARCHY, tuple(dict.fromkeys(lists[SUBJECT] + lists.get(IPTC_KEYWORDS, ()))))
    for tag in lists.keys() - {IPTC_KEYWORDS}:
        kept = tuple(word for word in lists[tag] if word not in removed)
        lists[tag] = kept + tuple(word for word in added if word not in kept)
    return replace(texts, keyword_lists={tag: words for tag, words in lists.items() if words})


def inheriting(sidecar: Texts, others: Sequence[Texts]) -> Texts:
    """Tools let a sidecar hide what the photo itself says, so it starts with the person's keywords and rating."""
    lists = dict(sidecar.keyword_lists)
    for other in others:
        ours = (other.mark and other.mark.keywords) or ()
        for tag, words in other.keyword_lists.items():
            tag = SUBJECT if tag == IPTC_KEYWORDS else tag
            lists[tag] = tuple(dict.fromkeys([*lists.get(tag, ()), *(word for word in words if word not in ours)]))
    # Immich shows the photo's EXIF description unless the sidecar has that field too.
    copies = {TIFF_DESCRIPTION: sidecar.caption} if not sidecar.caption and any(each.copies for each in others) else {}
    return replace(
        sidecar,
        keyword_lists={tag: words for tag, words in lists.items() if words},
        rating=next((each.rating for each in (sidecar, *others) if each.rating), ""),
        copies={**copies, **sidecar.copies},
    )
