"""The attribute model against equations 2 to 9, written out step by step."""

import pytest
import torch
from toy_world import BOS_ID, EOS_ID, random_inputs, random_model

import neighbourcap
from neighbourcap import NeighbourcapError

PAPER = {"node_size": None, "pooled_region": False, "share_embeddings": False, "attention": "additive"}


def plain_step(module, features, token, hidden, memory):
    """Eqs. 2, 4, 5 and 6 over regions, or eqs. 3, 8 and 9 over context features."""
    decoder, size = module.decoder, len(hidden)
    attention = decoder.attention
    scores = [attention.score((attention.key(feature) + attention.query(hidden)).tanh()) for feature in features]
    weights = torch.cat(scores).softmax(0)
    attended = sum(weight * feature for weight, feature in zip(weights, features, strict=True))
    embedded = decoder.feature_embedding(attended).relu()
    gates = decoder.word_projection(module.embed(torch.tensor(token))) + decoder.recurrent(hidden)
    input_gate, forget_gate, output_gate = gates[: 3 * size].sigmoid().split(size)
    candidate = (gates[3 * size :] + decoder.feature_projection(embedded)).view(2, size).max(0).values
    memory = forget_gate * memory + input_gate * candidate
    hidden = output_gate * memory.tanh()
    return module.output(hidden).softmax(0), attended, weights, hidden, memory


def plain_model(model, regions, caption):
    hidden = memory = torch.zeros(model.config.hidden_size).double()
    chosen, scores, contexts, maps = [BOS_ID], [], [], []
    while chosen[-1] != EOS_ID:
        phi, context, weights, hidden, memory = plain_step(
            model.predictor.sequence_model, regions, chosen[-1], hidden, memory
        )
        allowed = [token for token in range(EOS_ID, len(phi)) if token not in chosen]
        chosen.append(
            EOS_ID if len(chosen) > model.config.max_attributes else max(allowed, key=lambda token: phi[token])
        )
        scores.append(phi[chosen[-1]].item())
        contexts.append(context)
        maps.append(weights)
    vector = torch.tensor([token in chosen for token in range(EOS_ID + 1, len(phi))]).double()
    hidden, memory, distributions = model.vector_projection(vector), torch.zeros_like(memory), []  # eq. 7
    for token in caption:
        distribution, _, _, hidden, memory = plain_step(model.language_model, contexts, token, hidden, memory)
        distributions.append(distribution)
    return chosen[1:-1], scores[:-1], maps[:-1], torch.stack(distributions)


@pytest.mark.parametrize("hidden_size", [10, 14], ids=["vector is the state", "vector is projected"])
def test_the_model_equals_the_plain_equations(hidden_size):
    model = random_model("attribute", hidden_size=hidden_size, **PAPER)
    assert isinstance(model.vector_projection, torch.nn.Identity) == (hidden_size == 10)
    inputs, ids = random_inputs() | {"neighbours": None}, torch.randint(3, 30, (4, 5))
    batched, described = model(**inputs, input_ids=ids).logits.softmax(-1), model.predict_attributes(**inputs)
    assert any(described)
    plain = []
    for image, mask in enumerate(inputs["region_mask"]):
        attributes, scores, maps, distributions = plain_model(
            model, inputs["regions"][image][mask], ids[image].tolist()
        )
        assert [tag["word"] for tag in described[image]] == [model.attribute_vocabulary.word(a) for a in attributes]
        for tag, score, weights in zip(described[image], scores, maps, strict=True):
            assert tag["score"] == pytest.approx(score, abs=1e-5)
            assert torch.tensor(tag["attention"])[mask].tolist() == pytest.approx(weights.tolist(), abs=1e-5)
        plain.append(distributions)
    torch.testing.assert_close(batched, torch.stack(plain))
    direction, weights = torch.randn_like(batched), list(model.parameters())
    torch.testing.assert_close(
        *(torch.autograd.grad(o, weights, direction, materialize_grads=True) for o in (batched, torch.stack(plain)))
    )


def test_the_attribute_loss_is_the_cross_entropy_of_eq_6_and_joins_the_caption_loss():
    model, regions, ids = (
        random_model("attribute", **PAPER),
        random_inputs()["regions"][:1],
        torch.randint(3, 30, (1, 5)),
    )
    labels = model.training_inputs([["k the c", "c e"]])
    assert labels["attribute_labels"].tolist() == [[BOS_ID, 4, 6, 12, EOS_ID]]
    hidden = memory = torch.zeros(model.config.hidden_size).double()
    losses = []
    for token, following in [(BOS_ID, 4), (4, 6), (6, 12), (12, EOS_ID)]:
        phi, _, _, hidden, memory = plain_step(model.predictor.sequence_model, regions[0], token, hidden, memory)
        losses.append(-phi[following].log().item())
    with_labels, without = (model(regions=regions, input_ids=ids, labels=ids, **extra) for extra in (labels, {}))
    assert with_labels.attribute_loss.item() == pytest.approx(sum(losses) / 4, abs=1e-5)
    # Equal caption losses also show that the true attributes don't reach the caption.
    assert with_labels.loss.item() == pytest.approx(without.loss.item() + sum(losses) / 4, abs=1e-5)


@pytest.mark.parametrize("predictor", ["recurrent", "independent"])
@pytest.mark.parametrize("variant", ["full", "attributes", "a5"])
def test_an_image_without_attributes_still_gets_a_caption(variant, predictor):
    model = random_model("attribute", attribute_variant=variant, attribute_predictor=predictor)
    inputs = random_inputs() | {"banned_attributes": model.config.attribute_words}
    assert model.predict_attributes(**inputs) == [[]] * 4
    assert model(**inputs).logits.isfinite().all()
    assert model.generate(**inputs).shape[1] > 2


def test_a_trained_model_tags_photos_and_can_be_steered(attribute_dir, photo_files):
    pipe = neighbourcap.pipeline(attribute_dir)
    (result,) = pipe(photo_files[0], return_attributes=True)
    assert {"red", "snow", "ball"} <= {tag["word"] for tag in result["attributes"]}
    assert all(0 < tag["score"] <= 1 and sum(tag["attention"]) == pytest.approx(1) for tag in result["attributes"])
    assert "red" in result["generated_text"]
    (steered,) = pipe(photo_files[0], return_attributes=True, attributes=["blue"], banned_attributes=["red"])
    words = [tag["word"] for tag in steered["attributes"]]
    assert "blue" in words
    assert "red" not in words
    inputs = pipe.processor(images=photo_files[0], text="A")
    blue = pipe.tokenizer("blue", add_special_tokens=False).input_ids[0]
    chances = [
        pipe.model(**inputs, **how).logits[0, -1].softmax(0)[blue]
        for how in ({}, {"attributes": "blue", "banned_attributes": "red"})
    ]
    assert chances[1] > chances[0]


def test_each_photo_can_have_its_own_steering(attribute_dir, photo_files):
    wanted = [["blue"], [], ["green"]]
    results = neighbourcap.pipeline(attribute_dir)(
        [photo_files[0]] * 3, attributes=wanted, return_attributes=True, batch_size=2
    )
    assert [
        [tag["word"] for tag in result["attributes"] if tag["word"] in ("blue", "green")] for (result,) in results
    ] == wanted


def test_wrong_steering_is_named(attribute_dir, model_dir, photo_files):
    pipe = neighbourcap.pipeline(attribute_dir)
    with pytest.raises(NeighbourcapError, match=r"Unknown attribute 'bleu'. Did you mean 'blue'"):
        pipe(photo_files[0], attributes=["bleu"])
    with pytest.raises(NeighbourcapError, match="'red' is given and banned"):
        pipe(photo_files[0], attributes="red", banned_attributes="red")
    with pytest.raises(NeighbourcapError, match="needs an attribute-driven model"):
        neighbourcap.pipeline(model_dir)(photo_files[0], return_attributes=True)
