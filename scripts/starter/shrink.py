"""Shrinks the trained model to the starter: float16 weights, and a small memory of its own captions."""

import tempfile
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from tqdm import tqdm

import neighbourcap
from neighbourcap.data.extraction import CachedSplit, cache_features
from neighbourcap.data.neighbours import remember
from neighbourcap.memory.memory import Identity, NeighbourMemory
from neighbourcap.storage import remove_folder
from neighbourcap.text.words import caption_words

ENTRIES, CAPTIONS_PER_ENTRY, CANDIDATES, BATCH = 1200, 3, 5, 32
Forbidden = Container[tuple[str, ...]]  # the words of each caption that a person wrote for the data set


@torch.no_grad()
def own_captions(model: Any, split: CachedSplit, rows: list[int], forbidden: Forbidden) -> list[list[str]]:
    captions = []
    for start in tqdm(range(0, len(rows), BATCH), "Captioning"):
        regions = torch.from_numpy(np.stack([split.regions(row) for row in rows[start : start + BATCH]]))
        for beams in model.generate(regions=regions, num_return_sequences=CANDIDATES).split(CANDIDATES):
            texts = dict.fromkeys(model.caption_encoder.texts(beams))
            captions.append(
                [text for text in texts if tuple(caption_words(text)) not in forbidden][:CAPTIONS_PER_ENTRY]
            )
    return captions


def shrink(run: Path, train: Dataset, forbidden: Forbidden, output: Path) -> None:
    model = neighbourcap.pipeline(run).model
    config, split = model.config, cache_features(train, model.extractor)
    config.word_check, config.trusted_words = True, []
    rows = sorted(np.random.default_rng(0).permutation(len(split))[:ENTRIES].tolist())
    captioned = zip(rows, own_captions(model, split, rows, forbidden), strict=True)

    # Agreeing with its own captions would gain nothing, so there is no consensus.
    config.num_neighbours, config.consensus, config.borrowed_captions = 4, False, True
    empty = NeighbourMemory(model.extractor, config.retrieval_metric, config.regions_per_neighbour)
    entries = [empty.entry_of(split.regions(row), texts, Identity("")) for row, texts in captioned if texts]
    named = (replace(entry, image_id=f"model-labelled-{number:04}") for number, entry in enumerate(entries))
    with tempfile.TemporaryDirectory() as folder:
        model.neighbour_scale.fit(remember(empty, split, Path(folder, "all")))
        model.memory = empty.extended(named, len(entries), Path(folder, "own"))  # no id or digest leads to a photo
        if output.exists():
            remove_folder(output)
        model.half().save_pretrained(output)
