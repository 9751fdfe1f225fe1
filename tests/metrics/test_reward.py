import math
from collections import Counter

import numpy as np
import pytest
from pycocoevalcap.cider.cider import Cider

from neighbourcap.errors import DataError
from neighbourcap.metrics import reward as reward_module
from neighbourcap.metrics.reward import CiderReward
from neighbourcap.text.words import caption_words


def grams(words, n):
    return Counter(tuple(words[start : start + n]) for start in range(len(words) - n + 1))


def plain_rewards(training, captions, references, finished):
    def words_of(text, end=True):
        return caption_words(text) + ["END"] * end

    frequency = Counter(
        gram for texts in training for gram in {g for t in texts for n in range(1, 5) for g in grams(words_of(t), n)}
    )

    def vector(words, n):
        return {g: count * math.log(len(training) / max(1, frequency[g])) for g, count in grams(words, n).items()}

    def similarity(words, other, n):
        ours, theirs = vector(words, n), vector(other, n)
        clipped = sum(min(weight, theirs[g]) * theirs[g] for g, weight in ours.items() if g in theirs)
        norms = math.hypot(*ours.values()) * math.hypot(*theirs.values())
        return clipped / (norms or 1) * math.exp(-((len(words) - len(other)) ** 2) / 72)

    return [
        10 * np.mean([similarity(words_of(caption, end), words_of(text), n) for text in texts for n in range(1, 5)])
        for caption, texts, end in zip(captions, references, finished, strict=True)
    ]


@pytest.fixture
def batch(make_captions):
    _, references = make_captions()
    samples = [make_captions(noise=noise)[0] for noise in (0, 0.3, 0.9)]
    captions = [sample[image] for image in references for sample in samples]
    lists = [texts for texts in references.values() for _ in samples]
    captions += ["", "", "dog", "zebra okapi zebra", "A okapi, grazes!", "dog dog dog dog dog", "一只狗"]
    lists += [lists[0]] * 4 + [["a zebra grazes", ""], ["dog dog"], ["一只猫"]]
    return list(references.values())[:30], captions, lists, [row % 3 != 1 for row in range(len(captions))]


def test_agrees_with_the_plain_version(batch, monkeypatch):
    monkeypatch.setattr(reward_module, "_IMAGES_AT_ONCE", 7)
    training, *call = batch
    expected = plain_rewards(*batch)
    assert max(expected) > 1
    np.testing.assert_allclose(CiderReward(iter(training))(*call), expected, rtol=0, atol=1e-9)


def test_is_pycocoevalcaps_cider_with_an_end_token(make_captions):
    predictions, references = make_captions()
    _, expected = Cider().compute_score(
        {image: [f"{text} END" for text in texts] for image, texts in references.items()},
        {image: [f"{text} END"] for image, text in predictions.items()},
    )
    rewards = CiderReward(references.values())(list(predictions.values()), list(references.values()))
    np.testing.assert_allclose(rewards, expected, rtol=0, atol=1e-9)


def test_an_unfinished_caption_earns_less(batch):
    texts = ["a dog runs on grass"]
    finished, unfinished = CiderReward(batch[0])(texts * 2, [texts] * 2, [True, False])
    assert finished == pytest.approx(10)
    assert unfinished < 9.9


@pytest.mark.parametrize("cache_bytes", [0, 10_000, 1 << 20])
def test_is_bit_exact_whatever_was_scored_before_or_beside(batch, monkeypatch, cache_bytes):
    training, *call = batch
    expected = CiderReward(training)(*call).tolist()
    monkeypatch.setattr(reward_module, "_CACHE_BYTES", cache_bytes)
    reward = CiderReward(training)
    backwards = [reward(*([column[row]] for column in call))[0] for row in reversed(range(len(expected)))]
    assert backwards[::-1] == expected == reward(*call).tolist()
    assert sum(entry.size for entry in reward._cache.values()) <= cache_bytes


def test_degenerate_input_gives_zeros():
    reward = CiderReward([["a dog"]])
    assert reward(["a dog", ""], [["a dog"]] * 2, np.array([True, False])).tolist() == [0, 0]
    assert reward([], []).shape == (0,)


@pytest.mark.parametrize(
    ("references", "message"), [([], "0 lists"), ([[]], "one or more"), (["a dog"], "single string")]
)
def test_bad_references_are_refused(references, message):
    with pytest.raises(DataError, match=message):
        CiderReward([["a dog"], ["a cat"]])(["a dog"], references)


def test_needs_training_captions():
    with pytest.raises(DataError, match="got none"):
        CiderReward([])
