"""Shrink a model of the everyday recipe to the starter model: float16 weights, and a memory of its own captions."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

import neighbourcap
from neighbourcap.data.extraction import CachedSplit, cache_features
from neighbourcap.data.text.reading import read_text
from neighbourcap.decoding.search import PLAIN_SEARCH
from neighbourcap.memory.memory import Identity, NeighbourMemory
from neighbourcap.models.images import PreparedImage
from neighbourcap.text.words import caption_words

CAPTIONS_PER_ENTRY, CANDIDATES, BATCH = 5, 10, 32


@torch.no_grad()
def own_captions(model: Any, split: CachedSplit, rows: list[int], forbidden: set[tuple[str, ...]]) -> list[list[str]]:
    """Per row the model's best beams, without any that a person wrote for the data set."""
    captions, identities, features = [], split.identities(), model.extractor.spec.fingerprint
    for start in tqdm(range(0, len(rows), BATCH), "Captioning"):
        images = [
            PreparedImage(regions={features: torch.from_numpy(split.regions(row))}, identity=identities[row])
            for row in rows[start : start + BATCH]
        ]
        ids = model.generate(images=images, num_return_sequences=CANDIDATES, **PLAIN_SEARCH)
        for beams in ids.split(CANDIDATES):
            new = [text for text in model.caption_encoder.texts(beams) if tuple(caption_words(text)) not in forbidden]
            captions.append(new[:CAPTIONS_PER_ENTRY])
    return captions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", required=True)
    parser.add_argument("--text", help="the captions without photos that the model learned from")
    parser.add_argument("--entries", type=int, default=2000)
    parser.add_argument("--output_dir", type=Path, required=True)
    args = parser.parse_args()
    if args.output_dir.exists():
        parser.error(f"{args.output_dir} exists. Remove it first.")
    model, data = neighbourcap.pipeline(args.model).model, neighbourcap.load_captions(args.data)
    train = cache_features(data["train"], model.extractor)
    rows = sorted(np.random.default_rng(0).permutation(len(train))[: args.entries].tolist())
    scenes = [
        *(texts for split in data.values() for texts in split["captions"]),
        *(read_text(args.text).values() if args.text else ()),
    ]
    written = {tuple(caption_words(text)) for texts in scenes for text in texts}
    captioned = zip(rows, own_captions(model, train, rows, written), strict=True)

    model.config.consensus = False  # agreeing with its own captions costs CIDEr on validation
    # Without a refiner only the pooled output is read. No id or digest leads back to a photo.
    model.config.regions_per_neighbour = model.config.regions_per_neighbour if model.config.refiner else 1
    empty = NeighbourMemory(model.extractor, model.memory.metric, model.config.regions_per_neighbour)
    entries = [empty.entry_of(train.regions(row), texts, Identity("")) for row, texts in captioned if texts]
    named = (replace(entry, image_id=f"model-labelled-{number:04}") for number, entry in enumerate(entries))
    with tempfile.TemporaryDirectory() as folder:
        model.memory = empty.extended(named, len(entries), Path(folder))
        model.half().save_pretrained(args.output_dir)
    print(f"{len(entries)} entries, {sum(file.stat().st_size for file in args.output_dir.rglob('*')) / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
