"""From regions and neighbours to the items that a decoder attends over."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from .aia import refiner as _registers_aia  # noqa: F401
from .attention import full_precision_on_cpu, masked_mean
from .configuration_base import CaptionConfig
from .decoders.loop_linear import LoopLinear
from .dropout import Dropout
from .neighbours import Neighbours
from .refiners import REFINERS, Nodes

_TUNED_WIDTH = 768


def _projection(config: CaptionConfig) -> nn.Module:
    if config.node_size is None:
        return nn.Identity()
    linear = LoopLinear(config.region_size, config.node_size)
    nn.init.kaiming_normal_(linear.weight)  # as loud as the words, or the decoder is slow to listen to the image
    return nn.Sequential(linear, nn.ReLU())


class RegionProjection(nn.Module):
    """The pooled output and the other regions differ in their statistics, so each kind has its own weights."""

    mean: Tensor
    spread: Tensor

    def __init__(self, config: CaptionConfig) -> None:
        super().__init__()
        kinds = 2 if config.pooled_region else 1
        self.register_buffer("mean", torch.zeros(kinds, config.region_size))
        self.register_buffer("spread", torch.ones(kinds, config.region_size))
        self.kinds = nn.ModuleList(_projection(config) for _ in range(kinds))
        self.dropout = Dropout(config.region_dropout)

    def _by_kind(self, regions: Tensor) -> list[Tensor]:
        return [regions[..., :1, :], regions[..., 1:, :]] if len(self.kinds) == 2 else [regions]

    def fit(self, images: list[Tensor]) -> None:
        """Standardise each channel as in `images`, each (regions, width)."""
        for kind, parts in enumerate(zip(*map(self._by_kind, images), strict=True)):
            spread, self.mean[kind] = torch.std_mean(torch.cat(parts).float(), dim=0, correction=0)
            # A channel that is nearly constant here mustn't explode on a photo where it isn't.
            self.spread[kind] = spread.clamp_min(0.1 * float(spread.mean()) or 1.0)
        # Adam moves a unit in proportion to its number of inputs, so a wide backbone would saturate the decoder.
        quieter = max(1.0, self.mean.shape[1] / _TUNED_WIDTH)
        for linear in (module for module in self.kinds.modules() if isinstance(module, nn.Linear)):
            linear.weight.data *= quieter
        self.spread *= quieter if list(self.kinds.parameters()) else 1.0

    def forward(self, regions: Tensor, mask: Tensor) -> Nodes:
        regions = regions.to(self.mean.dtype).masked_fill(~mask[..., None], 0)
        parts = zip(self.kinds, self._by_kind(regions), self.mean, self.spread, strict=True)
        projected = [project(self.dropout((part - mean) / spread)) for project, part, mean, spread in parts]
        return Nodes(torch.cat(projected, dim=-2), mask)


class CaptionNodeEncoder(nn.Module):
    """The bidirectional LSTM of section 3.2. The backward LSTM reads each caption reversed, so never its padding."""

    def __init__(self, embedding_size: int, width: int, pad: int) -> None:
        super().__init__()
        self.pad = pad
        self.forward_lstm = nn.LSTM(embedding_size, width // 2, batch_first=True)
        self.backward_lstm = nn.LSTM(embedding_size, width - width // 2, batch_first=True)

    def forward(self, ids: Tensor, embed: Callable[[Tensor], Tensor]) -> Nodes:
        mask = ids != self.pad
        flat = ids.flatten(0, -2)
        positions = torch.arange(flat.shape[1], device=ids.device)
        mirrored = (mask.sum(-1).view(-1, 1) - 1 - positions) % flat.shape[1]
        with full_precision_on_cpu():
            forwards, _ = self.forward_lstm(embed(flat))
            backwards, _ = self.backward_lstm(embed(flat.gather(1, mirrored)))
        states = torch.cat([forwards, backwards.take_along_dim(mirrored[..., None], dim=1)], dim=-1)
        return Nodes(states.unflatten(0, ids.shape[:-1]), mask)


class ImageEncoder(nn.Module):
    def __init__(self, config: CaptionConfig) -> None:
        super().__init__()
        self.pooled_region = config.pooled_region
        self.spreads_pooled = config.pooled_region and config.pooled_in_every_region
        self.projection = RegionProjection(config)
        self.refiner = REFINERS[config.refiner](config) if config.refiner else None
        reads_captions = config.reads_neighbours and config.captions_per_neighbour > 0
        sizes = config.embedding_size, config.item_size
        self.captions = CaptionNodeEncoder(*sizes, config.pad_token_id) if reads_captions else None
        self.norm = nn.LayerNorm(config.item_size) if config.region_norm else nn.Identity()
        self.dropout = Dropout(config.dropout)

    def forward(
        self, regions: Tensor, mask: Tensor, neighbours: Neighbours | None, embed: Callable[[Tensor], Tensor]
    ) -> tuple[Nodes, Tensor, Nodes | None]:
        """The image's items, one vector (batch, width) that sums it up, and the words of its neighbours' captions."""
        query = self.projection(regions, mask)
        items, images, captions = query.items, None, None
        if self.refiner is not None:
            if neighbours is not None and neighbours.region_mask.numel():
                images = self.projection(neighbours.regions, neighbours.region_mask.bool())
                if self.captions is not None and neighbours.caption_ids.numel():
                    captions = self.captions(neighbours.caption_ids, embed)
            items = self.refiner(query, images, captions)
        if self.spreads_pooled:
            items = torch.cat([items[:, :1], items[:, :1] + items[:, 1:] / 2], dim=1)
        items = self.dropout(self.norm(items))
        return Nodes(items, mask), items[:, 0] if self.pooled_region else masked_mean(items, mask), captions
