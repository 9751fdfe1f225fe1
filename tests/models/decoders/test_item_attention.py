import torch
from toy_world import SIZES, ragged_mask

from neighbourcap import AiAConfig
from neighbourcap.models.decoders.base import Rows
from neighbourcap.models.decoders.item_attention import ItemAttention
from neighbourcap.models.refiners import Nodes


def test_additive_attention_is_the_papers_formula():
    torch.manual_seed(0)
    attention = ItemAttention(AiAConfig(**SIZES, attention="additive"), 10).double()
    image, state = Nodes(3 * torch.randn(4, 7, 24).double(), ragged_mask(4, 7)), 3 * torch.randn(4, 10).double()
    fast, _ = attention(state, attention.prepare(image), Rows(torch.arange(4), 4, 1))

    scores = attention.score(torch.tanh(attention.key(image.items) + attention.query(state)[:, None]))[..., 0]
    plain = (scores.masked_fill(~image.mask, -torch.inf).softmax(1)[..., None] * image.items).sum(1)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), [*attention.parameters()]) for each in (fast, plain)))
