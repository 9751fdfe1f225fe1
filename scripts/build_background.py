"""Write the background against which names are recognised: the mean and the main axes of everyday photos' regions.

Photos of dogs and cats count for a third, so that the axes include what all pets have in common.
"""

import argparse
import re
from dataclasses import asdict
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

import neighbourcap
from neighbourcap.checksums import add_checksums
from neighbourcap.data.extraction import cache_features
from neighbourcap.memory.names.background import STORED, Whitening
from neighbourcap.storage import atomic_files

PET, PETS_SHARE = re.compile(r"\b(dog|cat|puppy|kitten)s?\b", re.IGNORECASE), 1 / 3
CELLS_PER_PHOTO = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="captioned everyday photos; the training split is read")
    parser.add_argument("--model", help="default: the starter")
    parser.add_argument("--backbone_precision", default="int8")
    parser.add_argument("--output", type=Path, default=STORED)
    args = parser.parse_args()
    extractor = neighbourcap.pipeline(args.model, backbone_precision=args.backbone_precision).model.extractor
    split, rng = cache_features(neighbourcap.load_captions(args.data)["train"], extractor), np.random.default_rng(0)
    is_pet = np.array([2 * sum(map(bool, map(PET.search, texts))) > len(texts) for texts in split.table["captions"]])
    weights = np.where(is_pet, PETS_SHARE / max(1, is_pet.sum()), (1 - PETS_SHARE) / max(1, (~is_pet).sum()))
    regions = np.array([split.regions(row) for row in range(len(split))])
    cells = np.array([rng.permutation(photo[1:])[:CELLS_PER_PHOTO] for photo in regions])
    fitted = {
        "keys": Whitening.fit(regions[:, 0], weights),
        "cells": Whitening.fit(np.concatenate(cells), weights.repeat(cells.shape[1])),
    }
    tensors = {
        f"{of}.{part}": np.ascontiguousarray(values, np.float16)
        for of, whitening in fitted.items()
        for part, values in asdict(whitening).items()
    }
    with atomic_files(args.output.parent) as staging:
        save_file(tensors, staging / args.output.name)
        add_checksums(staging, revision=extractor.spec.revision)
    print(f"{len(split)} photos, {is_pet.sum()} of them of pets: {args.output}")


if __name__ == "__main__":
    main()
