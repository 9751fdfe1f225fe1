"""The batched refiner against equations 1 to 6, written out loop by loop."""

import math

import pytest
import torch
from toy_world import ragged_mask

from neighbourcap import AiARefiner, NeighbourcapError

WIDTH, HEADS = 8, 2


def plain_attention(item, others, query_weight, key_weight, value_weight):
    """Eqs. 1 and 2, or 3 and 5."""
    heads = []
    for w_q, w_k, w_v in zip(*(w.chunk(HEADS) for w in (query_weight, key_weight, value_weight)), strict=True):
        scores = [((w_q @ item) @ (w_k @ other) / math.sqrt(WIDTH / HEADS)).exp() for other in others]
        heads.append(sum(score / sum(scores) * (w_v @ other) for score, other in zip(scores, others, strict=True)))
    return torch.cat(heads)


def plain_merge(layer, messages):
    """Eq. 4."""
    if not messages:
        return 0
    if layer.gate is None:
        return torch.stack(messages).max(0).values
    w_a, w_b = layer.gate.weight.chunk(2)
    return sum((w_a @ message).sigmoid() * (w_b @ message) for message in messages)


def plain_norm(norm, items):
    axis = 0 if norm.kind == "instance" else 1
    centred = items - items.mean(axis, keepdim=True)
    return centred / (centred.square().mean(axis, keepdim=True) + norm.eps).sqrt() * norm.weight + norm.bias


def plain_layer(layer, nodes, edges):
    outer = (layer.outer_query.weight, *layer.outer_key_value.weight.chunk(2))
    updated = {}
    for name, items in nodes.items():
        adjacent = [nodes[b if a == name else a] for a, b in edges if name in (a, b)]
        mixed = [
            plain_attention(item, items, *layer.inner.weight.chunk(3))
            + plain_merge(layer, [plain_attention(item, node, *outer) for node in adjacent])
            for item in items
        ]
        hidden = layer.first_linear(plain_norm(layer.first_norm, torch.stack(mixed))).relu()
        updated[name] = (layer.second_linear(plain_norm(layer.second_norm, hidden)) + items).relu()  # eq. 6
    return updated


def plain_refiner(refiner, levels, image):
    nodes, edges = {(): levels[0][0][image][levels[0][1][image]]}, []
    for items, mask in levels[1:]:
        for name in map(tuple, mask[image].any(-1).nonzero().tolist()):
            if name[:-1] in nodes:
                nodes[name] = items[image][name][mask[image][name]]
                edges.append((name[:-1], name))
    for layer in refiner.layers:
        nodes = plain_layer(layer, nodes, edges)
    return nodes[()]


@pytest.mark.parametrize("aggregation", ["gate", "max"])
@pytest.mark.parametrize("norm", ["layer", "instance"])
@pytest.mark.parametrize(("layers", "depth"), [(1, 3), (2, 3), (3, 3), (4, 3), (3, 2), (2, 1)])
def test_outputs_and_gradients_equal_the_plain_equations(aggregation, norm, layers, depth):
    torch.manual_seed(10 * layers + depth)
    refiner = AiARefiner(WIDTH, layers, HEADS, aggregation, norm).double()
    with torch.no_grad():
        for weight in refiner.parameters():
            weight.add_(0.3 * torch.randn_like(weight))
    masks = [ragged_mask(3, 4), ragged_mask(3, 3, 3, least=0), ragged_mask(3, 3, 2, 3, least=0)][:depth]
    masks[0][0], masks[0][1, 1:] = True, False  # a full node, and one of a single item
    if depth > 1:
        masks[1][0, 0], masks[1][2] = True, False  # the last image has no neighbour at all
    levels = [(torch.randn(*mask.shape, WIDTH).double().requires_grad_(), mask) for mask in masks]

    batched = refiner(*levels)[masks[0]]
    plain = torch.cat([plain_refiner(refiner, levels, image) for image in range(3)])

    torch.testing.assert_close(batched, plain)
    direction, leaves = torch.randn_like(plain), [items for items, _ in levels] + list(refiner.parameters())
    gradients = (torch.autograd.grad(out, leaves, direction, materialize_grads=True) for out in (batched, plain))
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=1e-6)


def test_garbage_in_the_padding_changes_nothing():
    refiner = AiARefiner(WIDTH, 3, HEADS, norm="instance")
    levels = [(torch.randn(*m.shape, WIDTH), m) for m in (ragged_mask(2, 5), ragged_mask(2, 3, 4, least=0))]
    spoiled = [(items.masked_fill(~mask[..., None], torch.nan), mask) for items, mask in levels]
    assert torch.equal(refiner(*levels), refiner(*spoiled))


def test_a_width_that_the_heads_cannot_share_is_named():
    with pytest.raises(NeighbourcapError, match="width of 10 can't be split among 4"):
        AiARefiner(10, num_heads=4)
