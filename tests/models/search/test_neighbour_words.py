import numpy as np
import pytest
import torch
from toy_world import BOS_ID, EOS_ID, PAD_ID

from neighbourcap.memory.retriever import Retrieved
from neighbourcap.memory.segment import MemoryEntry
from neighbourcap.metrics.reward import CiderReward
from neighbourcap.models.search import neighbour_words
from neighbourcap.models.search.consensus import Consensus
from neighbourcap.text.caption_encoder import CaptionEncoder
from neighbourcap.text.tokenizers import train_tokenizer

CAPTIONS = ["A dog runs on the grass.", "A dog jumps over a log.", "Two girls sit on the grass.", "A boat sails."]


class Memory:
    def sample(self, limit):
        return [entry([caption]) for caption in CAPTIONS]


def entry(captions):
    return MemoryEntry("id", captions, np.zeros(1), np.zeros((1, 1)))


def recalled(*neighbours):
    entries, closeness = [entry(captions) for captions, _ in neighbours], np.array([near for _, near in neighbours])
    return Retrieved(Memory(), entries, np.zeros(len(entries)), closeness)


def consensus_order(beams, scores, image):
    return Consensus([image]).choose(0, beams, scores, list(range(len(beams))))


def plain_mixture(image, encoder, so_far, probabilities):
    mixed, context = probabilities.clone(), len(neighbour_words.BY_MATCH) - 1
    so_far = [PAD_ID] * context + so_far
    weighed = list(zip(image.entries, neighbour_words.neighbour_weights(image), strict=True))
    for neighbour, own in weighed:
        others = [({EOS_ID}.union(*encoder.tokens(e.captions)), weight) for e, weight in weighed if e is not neighbour]
        for ids in encoder.tokens(neighbour.captions):
            ids = [PAD_ID] * context + [BOS_ID, *ids, EOS_ID]
            for place in range(context + 1, len(ids)):
                match = max(n for n in range(context + 1) if ids[place - n : place] == so_far[len(so_far) - n :])
                weight = min(own, max([0] + [weight for tokens, weight in others if ids[place] in tokens]))
                mixed[ids[place]] += weight / len(neighbour.captions) * neighbour_words.BY_MATCH[match]
    return mixed / mixed.sum()


def test_what_entries_agree_on_equals_a_plain_version(monkeypatch):
    monkeypatch.setattr(neighbour_words, "LONE_WEIGHT", 0)
    tokenizer = train_tokenizer(CAPTIONS * 5, "open")
    encoder = CaptionEncoder(tokenizer)
    images = [recalled((CAPTIONS[:2], 4.0), (["A zebu runs on the sand."], 3.0)), recalled(), recalled((CAPTIONS, 3.0))]
    mix = neighbour_words.NeighbourWords(images, encoder, torch.device("cpu"))
    for prefixes in (["", ""], ["A dog", "A zebu runs on the"], ["sit on the", "A dog jumps over a log."]):
        ids = encoder.prompts(prefixes * 3)["input_ids"]
        scores = torch.randn(6, len(tokenizer))
        expected = [
            plain_mixture(images[row // 2], encoder, ids[row].tolist(), scores[row].softmax(0)) for row in range(6)
        ]
        torch.testing.assert_close(mix(ids, scores).exp(), torch.stack(expected))
    scores[:, EOS_ID] = -torch.inf
    assert mix(ids, scores)[:, EOS_ID].isneginf().all(), "what another processor ruled out stays so"


def test_one_entry_lends_its_unknown_words_and_two_lend_their_sentence():
    encoder, lesson = CaptionEncoder(train_tokenizer(CAPTIONS * 5, "open")), "A zebu jumps over a log."

    def next_word(prefix, own, *closeness):
        guide = neighbour_words.NeighbourWords([recalled(*(([lesson], each) for each in closeness))], encoder, "cpu")
        scores = torch.zeros(1, len(encoder.pieces)).index_fill(1, torch.tensor(encoder.tokens([own])[0]), 12)
        return encoder.pieces[guide(encoder.prompts([prefix])["input_ids"], scores).argmax()].decode()

    first_piece = encoder.pieces[encoder.tokens(["zebu"])[0][0]].decode()
    assert next_word("A", "dog", 5.0) == first_piece
    assert next_word("A", "dog", 1.5) == " dog", "a far entry lends nothing"
    assert next_word("A zebu jumps over a", "boat", 5.0) == " boat", "the model can judge a log"
    assert next_word("A zebu jumps over a", "boat log", 5.0) == " log"
    assert next_word("A zebu jumps over a", "boat", 5.0, 5.0) == " log"


def test_close_neighbours_choose_the_beam_and_far_ones_do_not():
    beams, scores = [CAPTIONS[0], "A dog runs on the log.", CAPTIONS[3]], np.array([-1.0, -1.1, -1.2])
    assert consensus_order(beams, scores, recalled((["A boat sails."], 1.5)))[0] == 2
    assert consensus_order(beams, scores, recalled((["A boat sails."], 0.1)))[0] == 0
    assert consensus_order(beams, scores, recalled()) == [0, 1, 2]


def test_pairwise_scores_equal_the_reward_against_each_reference():
    cider, captions = CiderReward([caption] for caption in CAPTIONS), ["A dog sits on the grass.", "", "a a a dog"]
    expected = [[cider([caption], [[reference]])[0] for reference in CAPTIONS] for caption in captions]
    assert cider.pairwise(captions, CAPTIONS) == pytest.approx(np.array(expected))
