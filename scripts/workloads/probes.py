"""Changes to how a model starts and what it is shown, which tell why it does or doesn't gain from its neighbours."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch

from neighbourcap import NeighbourMemory
from neighbourcap.models.aia.refiner import AiALayer
from neighbourcap.models.image_encoder import CaptionNodeEncoder, RegionProjection
from neighbourcap.models.refiners import Nodes

_search, _new_layer = NeighbourMemory.search, AiALayer.__init__


def random_search(memory: Any, keys: np.ndarray, count: int, exclude: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Each photo gets its own fixed draw, and never itself."""
    rows = np.full((len(keys), count), -1)
    for query, key in enumerate(keys):
        drawn = np.random.default_rng(zlib.crc32(key.tobytes())).permutation(len(memory))[: count + 1]
        others = [row for row in drawn if not exclude or memory.image_ids[row] != exclude[query].image_id][:count]
        rows[query, : len(others)] = others
    return rows, np.where(rows < 0, np.inf, 1).astype(np.float32)


def search_for_itself(memory: Any, keys: np.ndarray, count: int, exclude: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """The photo's own captions come with it. That gives the answer away, so it only shows what can get through."""
    return _search(memory, keys, count)


def open_layer(layer: AiALayer, width: int, *settings: Any) -> None:
    """The layer starts by passing on its messages as they are, so the model can't learn to do without them first."""
    _new_layer(layer, width, *settings)
    with torch.no_grad():
        on_the_way = (layer.outer_key_value, layer.gate, layer.first_linear, layer.second_linear)
        for linear in on_the_way:
            linear.weight[-width:] = torch.eye(width)
        layer.first_linear.bias.zero_()
        layer.second_norm.weight.fill_(0.3)
        layer.inner.weight[-width:] *= 0.1


def scaled(forward: Callable[..., Nodes], factor: float) -> Callable[..., Nodes]:
    def scaled_forward(*inputs: Any) -> Nodes:
        items, mask = forward(*inputs)
        return Nodes(items * factor, mask)

    return scaled_forward


PROBES = {  # each as the arguments of `mock.patch.object`
    "random": [(NeighbourMemory, "search", random_search)],
    "itself": [(NeighbourMemory, "search", search_for_itself)],
    "open": [
        (AiALayer, "__init__", open_layer),
        (RegionProjection, "forward", scaled(RegionProjection.forward, 0.2)),  # or the regions drown the captions
        (CaptionNodeEncoder, "forward", scaled(CaptionNodeEncoder.forward, 3)),
    ],
}


@contextmanager
def probed(names: Iterable[str]) -> Iterator[None]:
    with ExitStack() as stack:
        for name in names:
            for patch in PROBES[name]:
                stack.enter_context(mock.patch.object(*patch))
        yield
