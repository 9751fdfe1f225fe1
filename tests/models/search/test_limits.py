import re

import pytest
import torch
from toy_world import BOS_ID

import neighbourcap
from neighbourcap.models.search.banned_words import BannedWords
from neighbourcap.models.search.guide import Request
from neighbourcap.models.search.max_characters import MaxCharacters
from neighbourcap.models.search.repeated_words import RepeatedWords
from neighbourcap.text.caption_encoder import CaptionEncoder
from neighbourcap.text.tokenizers import train_tokenizer


@pytest.fixture(scope="module")
def pipe(model_dir):
    return neighbourcap.pipeline(model_dir)


def captions(results):
    return [row["generated_text"] for result in results for row in result]


@pytest.mark.parametrize("options", [{}, {"num_beams": 1}, {"do_sample": True, "num_return_sequences": 5}])
def test_no_caption_has_a_banned_word_or_is_too_long(pipe, photo_files, options):
    torch.manual_seed(0)
    banned = re.compile(r"\b(ball|on snow)\b", re.IGNORECASE)
    free = captions(pipe(photo_files, **options))
    assert any(map(banned.search, free))
    assert not any(map(banned.search, captions(pipe(photo_files, banned_words=["Ball", "on snow"], **options))))
    assert max(map(len, free)) > 14
    assert 0 < max(map(len, captions(pipe(photo_files, max_characters=14, **options)))) <= 14


@pytest.mark.parametrize(
    ("text", "is_blocked"),
    [("A Zürich tram", True), ("ZÜRICH", True), ("sun-dog", True), ("Two dogs", False), ("A hotdog", False)],
)
def test_a_word_is_banned_however_it_is_spelled(text, is_blocked):
    encoder = CaptionEncoder(train_tokenizer(["Two dogs and a dog"] * 5, "open"))
    ban, ids = BannedWords("zürich, dog", encoder.pieces), [BOS_ID, *encoder.tokens([text])[0]]
    steps = [
        ban(torch.tensor([ids[:at]]), torch.zeros(1, len(encoder.pieces)))[0, ids[at]] for at in range(1, len(ids))
    ]
    assert any(step.isneginf() for step in steps) == is_blocked


def test_a_limit_that_no_caption_can_meet_is_refused(pipe, photo_files):
    with pytest.raises(neighbourcap.NeighbourcapError, match="at least 10"):
        pipe(photo_files[0], max_characters=3)


def test_a_full_stop_is_favoured_only_near_the_limit():
    encoder = CaptionEncoder(train_tokenizer(["A dog runs."] * 5, "open"))
    *words, stop = encoder.tokens(["A dog runs."])[0]
    ids, scores = torch.tensor([[BOS_ID, *words]]), torch.zeros(1, len(encoder.pieces))
    request = Request({}, ids, encoder.special, encoder, lambda: None, None)
    near, far = (MaxCharacters(request, limit)(ids, scores)[0] for limit in (20, 80))
    assert near[stop] > near[words[1]]
    assert far[stop] == far[words[1]]


def test_a_repeated_word_is_held_back_and_an_article_is_not(model_dir):
    encoder = neighbourcap.pipeline(model_dir).model.caption_encoder
    ids = encoder.prompts(["The red ball lies on"])["input_ids"]
    scores = RepeatedWords(3.0 * encoder.is_telling)(ids, torch.zeros(1, len(encoder.pieces)))[0]
    assert {encoder.pieces[token]: scores[token] for token in scores.nonzero()[:, 0]} == dict.fromkeys(
        (b" red", b" ball", b" lies"), -3
    )


def test_the_penalty_reaches_the_search(model_dir, photo_files):
    pipe = neighbourcap.pipeline(model_dir, text="A ball on snow and a red", neighbour_words=False, consensus=False)
    counts = [pipe(photo_files[0], repeated_word_penalty=each)[0]["generated_text"].count("ball") for each in (0, 50)]
    assert counts == [2, 1]
