"""AiA at the paper's size, against a batched pass that updates every node in every layer."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from neighbourcap import AiARefiner
from neighbourcap.models.aia.refiner import _adjacent
from neighbourcap.models.refiners import Nodes

from .updown import Work

IMAGES, NEIGHBOURS, CAPTIONS, REGIONS, WORDS, WIDTH = 2, 9, 5, 36, 12, 1024


def every_node(refiner: AiARefiner, *levels: Nodes) -> Tensor:
    for layer in refiner.layers:
        senders = [layer.senders(level) for level in levels]
        levels = tuple(layer(level, _adjacent(senders, depth)) for depth, level in enumerate(levels))
    return levels[0].items


def contenders(with_gradient: bool) -> dict[str, Work]:
    """Autograd skips the needless nodes of either side, so only the forward pass differs."""
    refiner = AiARefiner(WIDTH, num_layers=3, num_heads=8, norm="instance")
    shapes = [(IMAGES, REGIONS), (IMAGES, NEIGHBOURS, REGIONS), (IMAGES, NEIGHBOURS, CAPTIONS, WORDS)]
    levels = [
        Nodes(torch.randn(*shape, WIDTH, requires_grad=True), torch.ones(shape, dtype=torch.bool)) for shape in shapes
    ]
    with torch.no_grad():
        torch.testing.assert_close(refiner(*levels), every_node(refiner, *levels), atol=1e-3, rtol=1e-3)

    def timed(refine: Callable[..., Tensor]) -> Work:
        return (lambda: refine(*levels).sum().backward()) if with_gradient else torch.no_grad()(lambda: refine(*levels))

    return {"ours": timed(refiner), "every_node": timed(partial(every_node, refiner))}
