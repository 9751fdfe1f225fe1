"""The text tower's vector for each word. The tower is slow, so they are kept in the feature cache."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from tqdm.auto import tqdm

from ...photos.cache.feature_cache import CacheDir, FeatureCache
from ...photos.text_tower import TextTower
from ...storage import digest_bytes

_PROMPT = "a photo of {}."
_SHARD_WORDS = 128


def word_vectors(words: Sequence[str], tower: TextTower, cache_dir: CacheDir, prompt: str = _PROMPT) -> np.ndarray:
    """(words, the tower's width). A call that is stopped has lost one shard at most."""
    spec = replace(tower.spec, width=tower.width, preprocessing={"prompt": prompt}, grid=None, precision="float32")
    cache, digests = FeatureCache(spec, cache_dir), {word: digest_bytes(word.encode()) for word in words}
    with cache.work_lock(["words"]):  # another process may be at the same ones
        missing = [word for word in words if digests[word] not in cache]
        with tqdm(desc="Reading words", total=len(missing), unit="word", disable=not missing) as bar:
            for start in range(0, len(missing), _SHARD_WORDS):
                shard = missing[start : start + _SHARD_WORDS]
                vectors = tower.embed([prompt.format(word) for word in shard])
                cache.add({digests[word]: vector[None] for word, vector in zip(shard, vectors, strict=True)})
                bar.update(len(shard))
    return np.concatenate([cache[digests[word]] for word in words], dtype=np.float32)
