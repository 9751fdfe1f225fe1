"""One photo on the page: what the model, its files and the person say of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...library.deciding import keywords_of
from ...library.inputs import Input
from ...library.keyword_edits import NO_EDITS, KeywordEdits, Keywords, distinct, without
from ...library.library import PhotoText
from ...photos.metadata.labels import Labels
from ...storage import digest_bytes, digest_json
from ..verdict import Verdict
from .journal import Review


@dataclass(eq=False)
class Photo:
    id: str
    name: str
    item: Input
    row: dict[str, Any]  # the model's caption, names and keywords, as a sink takes them
    verdict: Verdict
    memory: str | None  # the fingerprint of the one that `row` was written with
    is_in_memory: bool
    key: np.ndarray = field(default_factory=lambda: np.zeros(0))  # by which it is searched
    labels: Labels = field(default_factory=Labels)  # the user's own, in any of its files
    text: PhotoText | None = None  # in the chosen files
    stored_keywords: Keywords = field(default_factory=Keywords)
    review: Review | None = None

    @property
    def persons_text(self) -> str | None:
        return self.text.caption if self.text and not self.text.is_ours else None

    @property
    def caption(self) -> str:
        return self.persons_text or (self.review.caption if self.review else self.row["caption"])

    @property
    def names(self) -> list[str]:
        return [each["name"] for each in self.row["names"]]

    @property
    def version(self) -> str:
        """Of all that a save would replace. A request brings it, to show that its tab isn't behind."""
        review = self.review and [self.review.caption, self.review.key, self.review.keywords]
        return digest_json([self.item.picture, self.persons_text, review])[:16]

    def keywords(self, with_models: bool) -> list[str]:
        """Those that its files have once it is saved. One that a person has described gets none of the model's."""
        stored, review = self.stored_keywords, self.review
        if review and review.written:
            return distinct([*stored.own, *stored.ours])
        ours = without(keywords_of(self.row), stored.declined) if with_models and not self.persons_text else stored.ours
        return (review.keywords if review else NO_EDITS).applied_to([*stored.own, *ours])

    def edits_with(self, added: Sequence[str], removed: Sequence[str]) -> KeywordEdits:
        old = self.review.keywords if self.review else NO_EDITS
        removed = without(removed, added)
        refused = without(removed, old.added)
        declined = without(refused, self.stored_keywords.own)
        parts = (
            [*without(old.added, removed), *without(added, old.deleted)],
            [*without(old.declined, added), *declined, *without(removed, refused)],
            [*without(old.deleted, added), *without(refused, declined)],
        )
        return KeywordEdits(*(tuple(distinct(words)) for words in parts))


def id_of(path: str) -> str:
    return digest_bytes(path.encode(errors="backslashreplace"))[:20]
