"""How a caption and keywords join what a file says already. The mark notes each step, so that it can be undone."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..photos.metadata.fields import (
    ALT_TEXT,
    COPIES,
    DESCRIPTION,
    IPTC_CAPTION,
    IPTC_KEYWORDS,
    SUBJECT,
    UNREADABLE,
    XMP_LISTS,
    in_language,
    plain,
    readable,
    text_digest,
)
from ..photos.metadata.mark import Mark, Words
from ..photos.metadata.texts import Texts, is_item_of
from ..photos.metadata.xmp import NOT_XML

MAX_ALT_TEXT_CHARACTERS = 250
_MOST_IPTC_BYTES = 2000


def marked(texts: Texts, **changes: Any) -> Texts:
    return replace(texts, mark=replace(texts.mark or Mark(), **changes))


def unknown_encoding(where: str) -> ValueError:
    return ValueError(f"the photo's {where} names no encoding, so a copy of it would be garbled. Save it as UTF-8")


def with_field(texts: Texts, name: str, text: str) -> Texts:
    """A person's field that says this already stays theirs."""
    mark = texts.mark or Mark()
    if name in texts.fields and plain(texts.text(name)) == plain(text):
        return texts
    # Deleting our caption asks for a new one, and isn't meant to lose the text that it replaced.
    original = mark.before.get(name) if name in mark.wrote and not texts.text(name) else texts.original(name)
    stored = _in_iptc(text, texts.iptc_encoding) if name == IPTC_CAPTION else text
    return marked(
        replace(texts, fields={**texts.fields, name: stored}),
        wrote={**mark.wrote, name: text_digest(readable(stored))},
        before=_with(mark.before, name, original),
    )


def leaving(name: str, old: Texts, new: Texts) -> Texts:
    """`new`, but with one field as it is in `old`."""
    was, mark = old.mark or Mark(), new.mark or Mark()
    return marked(
        replace(new, fields=_with(new.fields, name, old.fields.get(name))),
        wrote=_with(mark.wrote, name, was.wrote.get(name)),
        before=_with(mark.before, name, was.before.get(name)),
    )


def with_caption(texts: Texts, caption: str, theirs: str, alt_text: str) -> Texts:
    """The older fields for a caption follow it, unless a person or a program gave them words of their own."""
    if UNREADABLE in theirs and UNREADABLE not in texts.fields.get(DESCRIPTION, ""):
        raise unknown_encoding("description")
    new = texts
    for name in COPIES:
        if texts.may_lose(name) or (texts.text(name) and plain(texts.text(name)) == plain(texts.caption)):
            new = with_field(new, name, caption)
    return following(new, caption, theirs, alt_text, with_description=True)


def following(texts: Texts, caption: str, theirs: str, alt_text: str, with_description: bool = False) -> Texts:
    """The fields that are ours come to say `caption`, of which `theirs` is a person's."""
    new, language = texts, (texts.mark or Mark()).language
    for name in (*COPIES, DESCRIPTION):
        if texts.is_ours(name) or (name == DESCRIPTION and with_description):
            new = with_field(new, name, caption)
    is_free = with_description and not texts.text(ALT_TEXT) and ALT_TEXT not in (texts.mark or Mark()).wrote
    if alt_text and (is_free or texts.is_ours(ALT_TEXT)):
        new = with_field(new, ALT_TEXT, _as_alt_text(alt_text, language))
    if language and (with_description or texts.is_ours(in_language(DESCRIPTION, language))):
        new = with_alternative(new, language, caption, alt_text)
    return marked(new, theirs=theirs) if new.is_ours(DESCRIPTION) else new


def with_alternative(texts: Texts, language: str, caption: str, alt_text: str) -> Texts:
    """The caption and the alt text for readers of that language, unless a person has written those."""
    for name, text in ((DESCRIPTION, caption), (ALT_TEXT, _as_alt_text(alt_text, language))):
        has_their_alt_text = name == ALT_TEXT and not texts.is_ours(ALT_TEXT)
        if text and is_open(texts, in_language(name, language)) and not has_their_alt_text:
            texts = with_field(texts, in_language(name, language), text)
    return texts


def is_open(texts: Texts, alternative: str) -> bool:
    items = texts.xmp.items(alternative.partition("@")[0]) if texts.xmp else ()
    return texts.is_ours(alternative) or not any(is_item_of(alternative, item) and item.text for item in items)


def _as_alt_text(text: str, language: str) -> str:
    if len(text) <= MAX_ALT_TEXT_CHARACTERS:
        return text
    from ..checking.fitting import fitted  # which `undo` needn't wait for

    return fitted(text, MAX_ALT_TEXT_CHARACTERS, language.partition("-")[0] in ("", "en"))


def without_appended(texts: Texts) -> Texts:
    """The fields in which we added to a person's words hold only those again."""
    mark = texts.mark or Mark()
    for name, text in mark.before.items():
        if (
            mark.mode == "append"
            and texts.is_ours(name)
            and plain(readable(text)) in plain(mark.theirs)
            and readable(text)
        ):
            texts = leaving(name, Texts({name: text}), texts)
    return texts


def without_theirs(texts: Texts) -> Texts:
    """Our fields lose a person's part of the caption, and go if that was all of it."""
    if rest := texts.caption.removeprefix((texts.mark or Mark()).theirs).strip():
        return following(texts, rest, "", "")
    for name in [name for name in (DESCRIPTION, *COPIES) if texts.is_ours(name)]:
        original = texts.original(name)
        texts = leaving(name, Texts({} if original is None else {name: original}), texts)
    return marked(texts, theirs="")


def with_hidden_keywords(texts: Texts, hidden: Sequence[Texts], begins_lists: bool) -> Texts:
    """Tools read only the first list that they find. So one that we begin holds the words that it hides."""
    mark, lists = texts.mark or Mark(), dict(texts.lists)
    copied = dict(mark.copied_keywords)
    for name in XMP_LISTS:
        words = [word for each in hidden for word in _own_keywords(each, name)]
        if name == SUBJECT:
            words += [word for each in (texts, *hidden) for word in _own_keywords(each, IPTC_KEYWORDS)]
        if name in copied or (begins_lists and words and name not in lists):
            old, new = copied.get(name, ()), tuple(word for word in dict.fromkeys(words) if word not in mark.keywords)
            if UNREADABLE in "".join(new):
                raise unknown_encoding("list of keywords")
            added = [word for word in new if word not in (*old, *lists.get(name, ()))]
            lists[name] = _edited(lists.get(name, ()), [word for word in old if word not in new], added)
            copied[name] = tuple(word for word in new if word in (*old, *added))
    return marked(replace(texts, lists=_filled(lists, copied)), copied_keywords=copied)


def our_lists(texts: Texts) -> list[str]:
    """Those that we added to, and those to which a program has copied all of our keywords."""
    mark = texts.mark or Mark()
    copies = (name for name in XMP_LISTS if mark.keywords and set(mark.keywords) <= set(texts.lists.get(name, ())))
    return list(dict.fromkeys([*mark.lists, *copies]))


def removed_keywords(texts: Texts) -> list[str]:
    """Those that a person has taken out of any list."""
    mark = texts.mark or Mark()
    ours = (word for word in mark.keywords if any(word not in texts.lists.get(name, ()) for name in mark.lists))
    return list(dict.fromkeys([*mark.declined, *ours]))


def with_our_keywords(texts: Texts, keywords: Sequence[str], others: Sequence[Texts]) -> Texts:
    """They take the place of our earlier ones. One that a person has removed, in any file, doesn't come back."""
    mark, names = texts.mark or Mark(), our_lists(texts)
    theirs = {word.casefold() for name in texts.lists for word in _own_keywords(texts, name, with_copied=True)}
    gone = [word for word in mark.spared if word.casefold() not in theirs]
    declined = tuple(dict.fromkeys([*gone, *(word for each in (texts, *others) for word in removed_keywords(each))]))
    keywords = [*keywords, *(word for word in mark.chosen if word.casefold() not in map(str.casefold, keywords))]
    wanted = [word for word in keywords if word.casefold() not in map(str.casefold, declined)]
    added = tuple(word for word in wanted if word.casefold() not in theirs)
    added = mark.keywords if set(added) == set(mark.keywords) else added  # another order isn't worth a write
    lists = dict(texts.lists) if added == mark.keywords else _without_iptc_copies(texts)
    copied = dict(mark.copied_keywords)
    if added and not mark.keywords:
        names = list(dict.fromkeys([SUBJECT, *(name for name in XMP_LISTS if name in lists)]))
    for name in names:
        copied |= {} if name in lists or name in copied else {name: ()}
        lists[name] = _edited(lists.get(name, ()), () if added == mark.keywords else mark.keywords, added)
    return marked(
        replace(texts, lists=_filled(lists, copied)),
        keywords=added,
        lists=tuple(names) if added else (),
        spared=tuple(dict.fromkeys(word for word in (*mark.spared, *wanted) if word.casefold() in theirs)),
        declined=declined,
        copied_keywords=copied,
    )


def without_our_keywords(texts: Texts) -> Texts:
    mark, names = texts.mark or Mark(), our_lists(texts)
    ours = [word for word in mark.keywords if word.casefold() not in map(str.casefold, mark.chosen)]
    lists = {
        name: _edited(words, [*(ours if name in names else ()), *mark.copied_keywords.get(name, ())], ())
        for name, words in _without_iptc_copies(texts).items()
    }
    return replace(texts, lists=_filled(lists, [*mark.copied_keywords, *(set(names) - set(mark.lists))]))


def _without_iptc_copies(texts: Texts) -> dict[str, Words]:
    """Lightroom copies all keywords there when it saves a photo. We never add any."""
    ours, words = set((texts.mark or Mark()).keywords), texts.lists.get(IPTC_KEYWORDS, ())
    if not (ours and ours <= set(map(readable, words))):
        return dict(texts.lists)
    kept = tuple(word for word in words if readable(word) not in ours)
    return _filled({**texts.lists, IPTC_KEYWORDS: kept}, [IPTC_KEYWORDS])


def _own_keywords(texts: Texts, name: str, with_copied: bool = False) -> list[str]:
    mark = texts.mark or Mark()
    ours = [*mark.keywords, *(() if with_copied else mark.copied_keywords.get(name, ()))]
    words = (NOT_XML.sub(" ", readable(word)).strip() for word in texts.lists.get(name, ()))
    return [word for word in words if word and word not in ours]


def _edited(words: Words, removed: Collection[str], added: Sequence[str]) -> Words:
    kept = tuple(word for word in words if word not in removed)
    return kept + tuple(word for word in added if word not in kept)


def _filled(lists: dict[str, Words], begun: Collection[str]) -> dict[str, Words]:
    return {name: words for name, words in lists.items() if words or name not in begun}


def _with(values: Any, name: str, value: str | None) -> dict[str, str]:
    return {key: each for key, each in {**values, name: value}.items() if each is not None}


def _in_iptc(text: str, encoding: str) -> str:
    """In the encoding of the photo's other IPTC fields, if the text can be put in that."""
    text = text.encode(errors="replace")[:_MOST_IPTC_BYTES].decode(errors="ignore")
    with suppress(UnicodeEncodeError):
        if readable(stored := text.encode(encoding).decode(errors="surrogateescape")) == text:
            return stored
    return text
