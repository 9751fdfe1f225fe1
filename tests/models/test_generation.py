"""What must hold for every decoder and every attribute variant."""

import contextlib
import copy

import pytest
import torch
from torch.nn import functional as F
from toy_world import BOS_ID, EOS_ID, PAD_ID, random_inputs, random_model
from transformers import LogitsProcessor

from neighbourcap import NeighbourcapError
from neighbourcap.models.decoders.base import DECODERS
from neighbourcap.models.neighbours import Neighbours
from neighbourcap.models.values import DecoderCache

MODELS = {name: {"decoder_type": name, "aoa_encoder_layers": 1} for name in DECODERS}
MODELS["updown-additive"] = {"attention": "additive", "share_embeddings": False, "pooled_region": False}
MODELS["pointer"] = {"neighbour_pointer": True}
for variant in ("full", "attributes", "regions", "a5"):
    MODELS[variant] = {"family": "attribute", "attribute_variant": variant, "refiner": "aia"}
MODELS["independent"] = {"family": "attribute", "attribute_predictor": "independent", "refiner": "aia"}


@pytest.fixture(params=MODELS)
def model(request):
    return random_model(**MODELS[request.param])


def until_end(ids):
    return [row[: row.index(EOS_ID) + 1] if EOS_ID in row else row for row in ids.tolist()]


def single(inputs, index):
    """One image of a batch, without any padding."""
    near = inputs["neighbours"]
    regions, tokens = int(near.region_mask[index].sum(-1).max()), int(near.caption_ids[index].count_nonzero(-1).max())
    own = slice(index, index + 1)
    parts = near.regions[own, :, :regions], near.region_mask[own, :, :regions], near.caption_ids[own, ..., :tokens]
    return {
        "regions": inputs["regions"][index][inputs["region_mask"][index]][None],
        "neighbours": Neighbours(*parts),
    }


def test_a_caption_depends_on_neither_padding_nor_the_batch(model):
    inputs, ids = random_inputs(), torch.randint(3, 30, (4, 5))
    captions, logits = until_end(model.generate(**inputs)), model(**inputs, input_ids=ids).logits
    for index in range(4):
        assert until_end(model.generate(**single(inputs, index))) == [captions[index]]
        torch.testing.assert_close(model(**single(inputs, index), input_ids=ids[index, None]).logits[0], logits[index])


def test_cached_beam_search_equals_uncached(model, monkeypatch):
    options = {**random_inputs(), "num_beams": 4, "num_return_sequences": 3, "min_length": 6}
    cached = model.generate(**options)
    assert torch.equal(cached, model.generate(**options, use_cache=False))
    monkeypatch.setattr(DecoderCache, "reorder_cache", lambda *_: None)
    assert not torch.equal(cached, model.generate(**options)), "the comparison can't see a wrong cache"


def test_a_neighbours_image_and_caption_change_the_logits(model):
    inputs, ids = random_inputs(), torch.randint(3, 30, (4, 5))
    near, before = inputs["neighbours"], model(**inputs, input_ids=ids).logits
    regions, caption_ids = near.regions.clone(), near.caption_ids.clone()
    regions[0, 1] += 1
    caption_ids[0, 1, 1, 0] = 3 + (caption_ids[0, 1, 1, 0] + 1) % 27
    for changed in (near._replace(regions=regions), near._replace(caption_ids=caption_ids)):
        after = model(**inputs | {"neighbours": changed}, input_ids=ids).logits
        assert (after[0] - before[0]).abs().max() > 1e-6
        torch.testing.assert_close(after[1:], before[1:])


def test_the_fast_loss_equals_step_by_step_decoding(model, monkeypatch):
    """Packed rows, shared encodings and deferred weight gradients, against one token of one caption at a time."""
    inputs, ids = random_inputs(batch=2), torch.randint(3, 30, (6, 7))
    labels = ids.masked_fill(torch.arange(7) >= torch.tensor([[3], [7], [0], [2], [5], [7]]), -100)
    fast = model(**inputs, input_ids=ids, labels=labels, output_logits=False).loss

    monkeypatch.setattr("neighbourcap.models.sequence_model.time_loop", contextlib.nullcontext)
    monkeypatch.setenv("NEIGHBOURCAP_ACCELERATION", "off")
    losses = []
    for row in range(6):
        encoding, cache = model.encode(**single(inputs, row // 3)), None
        for position in range(int((labels[row, 1:] != -100).sum())):
            output = model(encoding=encoding, input_ids=ids[row, position].view(1, 1), cache=cache, use_cache=True)
            cache = output.cache
            losses.append(F.cross_entropy(output.logits[0, 0], labels[row, position + 1]))
    plain = torch.stack(losses).mean()

    torch.testing.assert_close(fast.double(), plain, atol=1e-5, rtol=1e-5)
    gradients = (torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True) for loss in (fast, plain))
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("precision", [torch.float32, torch.float64])
def test_sampling_with_a_gradient_equals_scoring_the_samples_afterwards(model, precision):
    model, inputs = copy.deepcopy(model).to(precision), random_inputs()
    drawn = model(**inputs, num_samples=50, temperature=0.7)
    ids = drawn.sequences
    assert len(ids) == 200
    assert (ids == PAD_ID).any()

    logits = model(**inputs, input_ids=ids, temperature=0.7).logits[:, :-1]
    logits = logits.index_fill(2, torch.tensor(model.special.unwritten), -torch.inf)
    plain = F.cross_entropy(logits.transpose(1, 2).float(), ids[:, 1:], ignore_index=PAD_ID, reduction="none")
    torch.testing.assert_close(drawn.token_losses, F.pad(plain, (0, 1)), atol=1e-4, rtol=1e-4)
    advantage, weights = torch.randn(200) / 10, list(model.parameters())
    sums = (advantage @ losses.sum(1) for losses in (drawn.token_losses, plain))
    gradients = (torch.autograd.grad(total, weights, materialize_grads=True) for total in sums)
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-3)


def test_projecting_each_distinct_word_once_changes_nothing(model):
    words, ids = model.language_model, torch.tensor([5, 9, 5, 3, 9, 9])
    torch.testing.assert_close(words._words(ids), words.decoder.word_projection(words.embed(ids)))


def test_greedy_free_running_equals_generate(model):
    inputs, unwritten = random_inputs(), torch.tensor(model.special.unwritten)
    free = model.language_model.continue_freely(
        model.encode(**inputs).context, 2, 9, lambda logits, *_: logits.index_fill(1, unwritten, -torch.inf).argmax(1)
    )
    assert (
        until_end(free[::2]) == until_end(free[1::2]) == until_end(model.generate(**inputs, num_beams=1, min_length=0))
    )


def test_prefixes_of_different_lengths_are_continued_as_if_alone(model):
    inputs = random_inputs(batch=2)
    prompts = torch.tensor([[PAD_ID, PAD_ID, BOS_ID, 7], [BOS_ID, 9, 4, 5]])
    together = model.generate(**inputs, input_ids=prompts, attention_mask=prompts != PAD_ID)
    assert until_end(together[:1, 2:]) == until_end(model.generate(**single(inputs, 0), input_ids=prompts[:1, 2:]))
    assert together[1, :4].tolist() == prompts[1].tolist()


def test_sampling_returns_several_different_captions_without_special_tokens():
    ids = random_model().generate(**random_inputs(batch=2), do_sample=True, temperature=5.0, num_return_sequences=40)
    captions = until_end(ids)
    assert len(captions) == 80
    assert len(set(map(tuple, captions))) > 40
    assert not {PAD_ID, BOS_ID} & {token for caption in captions for token in caption[1:]}


def test_logits_processors_and_bad_words_apply():
    class Favour(LogitsProcessor):
        def __call__(self, input_ids, scores):
            return scores + 100 * (torch.arange(scores.shape[1]) == 11)

    model, inputs = random_model(), random_inputs()
    assert (model.generate(**inputs, logits_processor=[Favour()])[:, 1:] == 11).all()
    first = int(model.generate(**inputs)[0, 1])
    assert first not in model.generate(**inputs, bad_words_ids=[[first]])


def test_scheduled_sampling_feeds_the_models_own_words():
    model, inputs, ids = random_model(), random_inputs(), torch.randint(3, 30, (4, 6))
    forced, own = (model(**inputs, input_ids=ids, scheduled_sampling=share).logits for share in (0.0, 1.0))
    torch.testing.assert_close(own[:, 0], forced[:, 0])
    assert not torch.allclose(own[:, 1:], forced[:, 1:])
    torch.testing.assert_close(model(**inputs, input_ids=ids, scheduled_sampling=1e-12).logits, forced)


def test_attention_covers_only_real_regions():
    inputs = random_inputs()
    (weights,) = random_model()(**inputs, input_ids=torch.randint(3, 30, (4, 3)), output_attentions=True).attentions
    torch.testing.assert_close((weights * inputs["region_mask"][:, None]).sum(-1), torch.ones(4, 3).double())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one of"),
        ({"regions": torch.zeros(1, 3, 5)}, r"\(batch, regions, 16\), not \(1, 3, 5\)"),
        ({"regions": torch.zeros(2, 3, 16), "input_ids": torch.ones(3, 1).long()}, "2 images but 3 text prefixes"),
        ({"regions": torch.zeros(1, 3, 16), "attributes": ["dog"]}, "needs an attribute-driven model"),
    ],
)
def test_wrong_inputs_are_named(arguments, message):
    with pytest.raises(NeighbourcapError, match=message):
        random_model().generate(**arguments)
