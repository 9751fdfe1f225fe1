"""Score retrieval alone: of the captions of an image's nine neighbours, the one that agrees most with the others."""

import argparse
import json

import numpy as np

import neighbourcap
from neighbourcap.metrics.reward import CiderReward


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--memory", required=True, help="a memory's folder, such as runs/first/memory")
    parser.add_argument("--split", default="validation")
    args = parser.parse_args()
    memory = neighbourcap.NeighbourMemory.load(args.memory)
    split = neighbourcap.attach_neighbours(neighbourcap.load_captions(args.data)[args.split], memory, 9)
    cider = CiderReward(entry.captions for entry in memory)

    predictions, references = {}, {}
    for row in split.select_columns(["image_id", "captions", "neighbour_captions"]):
        candidates = [caption for captions in row["neighbour_captions"] for caption in captions]
        others = [candidates[:index] + candidates[index + 1 :] for index in range(len(candidates))]
        predictions[row["image_id"]] = candidates[int(np.argmax(cider(candidates, others)))]
        references[row["image_id"]] = row["captions"]
    print(json.dumps(neighbourcap.score_captions(predictions, references, metrics=["bleu", "cider"]), indent=2))


if __name__ == "__main__":
    main()
