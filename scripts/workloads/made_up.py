"""Made-up captions and features with the sizes of Flickr8k's, so that a benchmark needs no data."""

from pathlib import Path

import numpy as np
from datasets import Dataset

from neighbourcap.data.extraction import CachedSplit
from neighbourcap.photos.cache.feature_cache import FeatureCache
from neighbourcap.photos.feature_spec import FeatureSpec

WORDS = [f"w{rank}" for rank in range(2550)]
CAPTIONS_PER_IMAGE, WIDTH = 5, 768
_ZIPF = 1 / np.arange(1.5, len(WORDS) + 1.5)
_SHARD = 500


def captions(count: int, rng: np.random.Generator) -> list[str]:
    """Words by Zipf's law, 10.8 a caption on average, with a spread of 3.8."""
    lengths = np.maximum(rng.gamma(8, 1.35, count).round().astype(int), 2)
    ranks = rng.choice(len(WORDS), lengths.sum(), p=_ZIPF / _ZIPF.sum())
    return [" ".join(WORDS[rank] for rank in part) for part in np.split(ranks, lengths.cumsum()[:-1])]


def split(images: int, spec: FeatureSpec, regions: int, cache_dir: Path) -> CachedSplit:
    """Features that the cache has already are kept."""
    cache, rng = FeatureCache(spec, cache_dir), np.random.default_rng(0)
    names, texts = [f"image{row}" for row in range(images)], captions(images * CAPTIONS_PER_IMAGE, rng)
    missing = [name for name in names if name not in cache]
    for start in range(0, len(missing), _SHARD):
        shard = missing[start : start + _SHARD]
        values = np.random.default_rng([images, start]).standard_normal((len(shard), regions, spec.width), np.float32)
        cache.add(dict(zip(shard, values, strict=True)))
    by_image = [texts[start : start + CAPTIONS_PER_IMAGE] for start in range(0, len(texts), CAPTIONS_PER_IMAGE)]
    return CachedSplit(Dataset.from_dict({"image_id": names, "captions": by_image}), names, cache, list(range(images)))
