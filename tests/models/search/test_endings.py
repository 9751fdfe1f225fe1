"""How the starter's captions end. Blends of the entries in its memory stand for new photos."""

import re

import numpy as np
import pytest
import torch

import neighbourcap
from neighbourcap.checking.word_check import stored_check
from neighbourcap.metrics.caption_stats import dangling_share
from neighbourcap.text.words import word_ends


@pytest.fixture(scope="module")
def captions():
    pipe = neighbourcap.pipeline()
    memory = pipe.model.memory
    photos = [np.repeat(0.6 * memory[row].regions + 0.4 * memory[row + 99].regions, 17, axis=0) for row in range(16)]
    texts = [*(text for entry in memory for text in entry.captions), *stored_check().lexicon.rows]
    known = set(re.findall(r"\w+", " ".join(texts).lower()))
    return known, lambda **options: [result["generated_text"] for (result,) in pipe(photos, **options)]


@pytest.mark.parametrize("num_beams", [1, 3])
@pytest.mark.parametrize("limit", [15, 24, 31, 40])
def test_a_limit_on_characters_leaves_whole_words(captions, limit, num_beams):
    known, write = captions
    short = write(max_characters=limit, num_beams=num_beams)
    assert all(0 < len(text) <= limit for text in short)
    assert {re.findall(r"\w+", text.lower())[-1] for text in short} <= known
    assert dangling_share(short) == 0


@pytest.mark.parametrize("num_beams", [1, 3])
def test_a_minimum_length_is_filled_with_words(captions, num_beams):
    for text in captions[1](min_new_tokens=25, num_beams=num_beams):
        assert len(text.split()) >= 20
        assert not re.search(r"[.,!?] ?[.,!?]", text)


def test_even_random_tokens_make_whole_characters(captions):
    torch.manual_seed(0)
    noise = captions[1](do_sample=True, temperature=1e4, top_k=0, max_new_tokens=40)
    assert not "".join(noise).isascii()
    assert "\ufffd" not in "".join(noise)


@pytest.mark.parametrize(
    ("pieces", "ends"),
    [
        ([" in", " a", " d", "og", "."], [0, 1, 2, 4]),
        ([" a", " t", "-", "shirt", " man", "'s", " hat"], [0, 1, 4, 6]),
        ([" 白", "い", "犬"], [0, 1, 2]),
        ([" 👨", "\u200d", "👩", " x"], [0, 3]),
        ([" क", "ु", "त", " x"], [0, 3]),
    ],
)
def test_where_a_text_may_stop(pieces, ends):
    assert word_ends([piece.encode() for piece in pieces]) == ends
