"""The way back: a file as it would be without us, and as it was before the review page wrote to it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..photos.metadata.fields import ALT_TEXT, COPIES, DESCRIPTION, alternatives, plain, readable, text_digest
from ..photos.metadata.mark import BY_HAND, Mark
from ..photos.metadata.texts import Texts
from .merging import marked, without_our_keywords

_WRITTEN = (DESCRIPTION, *COPIES, ALT_TEXT)
_ABOUT_THE_CAPTION = ["wrote", "before", "theirs", "seen", "mode", "prefix", "caption_origin", "was_taught"]
_ABOUT_THE_CAPTION += ["theirs_is_copy", "writer"]
_PHOTO_MANAGERS = ("darktable:history", "darktable:xmp_version", "crs:", "digiKam:ColorLabel", "digiKam:PickLabel")


class Change(NamedTuple):
    file: Path
    action: str  # "gets", "loses", or "keeps" for what `undo` leaves
    field: str
    text: str


def _written(*texts: Texts) -> list[str]:
    return [*_WRITTEN, *dict.fromkeys(name for each in texts for name in alternatives(each.fields))]


def changes_between(file: Path, old: Texts, new: Texts) -> Iterator[Change]:
    for name in _written(old, new):
        if old.fields.get(name) != new.fields.get(name):
            sides = (("loses", old), ("gets", new))
            yield from (Change(file, action, name, each.text(name)) for action, each in sides if name in each.fields)
    for action, one, other in (("loses", old, new), ("gets", new, old)):
        for name, words in one.lists.items():
            if only := [word for word in words if word not in other.lists.get(name, ())]:
                yield Change(file, action, name, ", ".join(only))
        for name in (one.mark or Mark()).copied if one.xmp else ():
            if (
                one.xmp
                and name not in _WRITTEN
                and one.xmp.digest(name) != (other.xmp.digest(name) if other.xmp else "")
            ):
                said = ", ".join(filter(None, (plain(item.text) for item in one.xmp.items(name))))
                yield Change(file, action, name.rpartition("}")[2], said)


def undone(texts: Texts) -> Texts:
    """A caption from the review page is a person's, and stays."""
    mark = texts.mark or Mark()
    by_hand = (DESCRIPTION, *COPIES) if mark.mode == BY_HAND else ()
    names = [name for name in _written(texts) if name not in by_hand and texts.is_ours(name)]
    fields = {**texts.fields, **{name: texts.original(name) for name in names}}
    new = replace(texts, fields={name: text for name, text in fields.items() if text is not None})
    # A photo manager that has saved the sidecar relies on what we copied into it.
    if any(name.startswith(_PHOTO_MANAGERS) and name not in mark.copied for name in texts.xmp or ()):
        new = marked(new, copied={}, copied_keywords=dict.fromkeys(mark.copied_keywords, ()))
    copied, new = (new.mark or mark).copied, replace(without_our_keywords(new), mark=None)
    if new.xmp is None:
        return new
    xmp = new.packet()
    for name in (name for name, digest in copied.items() if xmp.digest(name) == digest):
        xmp = xmp.without(name)
    was_ours = mark.created or mark.began_in_format_1
    was_inside = Texts.of(texts.xmp)
    older_fields = {name: text for name, text in new.fields.items() if name not in was_inside.fields}
    older_lists = {name: words for name, words in new.lists.items() if name not in was_inside.lists}
    return Texts.of(None if was_ours and not list(xmp) else xmp, older_fields, older_lists)


def left_standing(texts: Texts, description: str) -> Texts:
    """`undone`, for a sidecar of ours that stays. It goes on hiding the photo's own texts, so it keeps their copies."""
    mark = texts.mark or Mark()
    if description and mark.mode != BY_HAND:
        shown = [name for name in (DESCRIPTION, *COPIES) if texts.is_ours(name)]
        texts = marked(texts, before={**dict.fromkeys(shown, description), **mark.before})
    return undone(marked(texts, copied={}, copied_keywords=dict.fromkeys(mark.copied_keywords, ())))


def kept_by_undo(file: Path, old: Texts, new: Texts) -> Iterator[Change]:
    """What a person has made of our texts, or has added to a sidecar of ours."""
    mark = old.mark or Mark()
    for name in mark.wrote:
        if old.is_ours(name) and name in (DESCRIPTION, *COPIES) and mark.mode == BY_HAND:
            yield Change(file, "keeps", name, new.text(name))
        elif not old.is_ours(name) and old.fields.get(name) != mark.before.get(name):
            replaced = readable(mark.before.get(name, ""))
            note = f" (before neighbourcap wrote: {replaced})" if replaced else ""
            yield Change(file, "keeps", name, f"{old.text(name) or 'no text'}{note}")
    others = [name.rpartition("}")[2] for name in undone(old).xmp or () if name not in mark.wrote]
    if others and mark.created and file.suffix.lower() == ".xmp":
        yield Change(file, "keeps", "the file", f"since it also holds {', '.join(others)}")


def before_review(texts: Texts) -> str:
    """What `taken_back` needs. Changing a review keeps what the first one replaced."""
    mark = texts.mark or Mark()
    if mark.mode == BY_HAND and mark.before_review and texts.is_ours(DESCRIPTION):
        return mark.before_review
    earlier = Mark(**{name: getattr(mark, name) for name in _ABOUT_THE_CAPTION})
    return json.dumps([{name: texts.fields.get(name) for name in _written(texts)}, earlier.dumps()])


def put_back(texts: Texts, caption: str, is_ours: bool) -> Texts:
    """For a file whose mark doesn't say what the review page replaced."""
    names = [name for name in _WRITTEN if texts.is_ours(name) or texts.text(name) == texts.caption]
    fields = {name: text for name, text in {**texts.fields, **dict.fromkeys(names, caption)}.items() if text}
    wrote = {name: text_digest(caption) for name in names if caption and (is_ours or name == ALT_TEXT)}
    new = marked(replace(texts, fields=fields), wrote=wrote, before={}, theirs="", seen=(), mode="")
    return new if wrote or (texts.mark and texts.mark.keywords) else undone(new)


def taken_back(texts: Texts) -> Texts:
    """Keywords that were written meanwhile stay."""
    mark = texts.mark or Mark()
    earlier, stored = json.loads(mark.before_review)
    fields = {**texts.fields, **{name: earlier.get(name) for name in _written(texts) if texts.is_ours(name)}}
    was = Mark.loads(stored, {}, {}) or Mark()
    new = replace(texts, fields={name: text for name, text in fields.items() if text is not None})
    new = marked(new, before_review="", **{name: getattr(was, name) for name in _ABOUT_THE_CAPTION})
    return new if was.wrote or mark.keywords else undone(new)
