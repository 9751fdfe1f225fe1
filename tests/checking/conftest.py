import numpy as np
import pytest

from neighbourcap.checking.lexicon import COLOURS
from neighbourcap.checking.sight import Sight
from neighbourcap.checking.word_check import stored_check


@pytest.fixture
def seeing():
    """A photo in which the check sees these words, the first being its subject. The words and their usage are real."""

    def sight(true, colours=None, similar=(), blank=None):
        language = stored_check().language
        rows = {word: language.lexicon.row_of(word) for word in true}
        chances, subject = np.full((2, len(language.lexicon)), 0.02, np.float32)
        subject /= 10
        for word, chance in true.items():
            for row in language.lexicon.lineage(rows[word]):
                chances[row] = max(chances[row], chance)
        for row in language.lexicon.lineage(next(iter(rows.values()))):
            subject[row] = 0.95 * chances[row]
        shortlist = {row: place for place, row in enumerate(np.flatnonzero(chances > 0.02).tolist())}
        table = np.full((len(shortlist), len(COLOURS)), 0.05)
        for thing, colour in (colours or {}).items():
            table[shortlist[rows[thing]], COLOURS.index(colour)] = 0.95
        return Sight(language, chances, subject, table, shortlist, [[text] for text in similar], blank)

    return sight
