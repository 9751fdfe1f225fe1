"""What a refiner is given, and the registry of refiners."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from ..registry import Registry


class Nodes(NamedTuple):
    """Nodes of one kind. A node without a real item doesn't exist."""

    items: Tensor  # (..., items, width)
    mask: Tensor  # (..., items), True where the item is real


# A factory takes the model's config. Its module is called as `refiner(query, neighbours, captions)`, with `Nodes`
# of (batch,), (batch, neighbours) and (batch, neighbours, captions), the last two possibly None.
# It returns the query's refined items.
REFINERS: Registry[Callable[[Any], nn.Module]] = Registry("refiner")
register_refiner = REFINERS.register
