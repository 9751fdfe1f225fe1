"""What each witness of the check of words adds to true captions. Its judge is fitted again without that witness."""

import argparse
import itertools
import json
from pathlib import Path
from unittest.mock import patch

from measure_starter import captioned, labelled_photos, truth_scores
from starter.fit_check import fit_judges
from starter.make_check import unjudged

import neighbourcap
from neighbourcap.checking.word_check import SIGNS
from neighbourcap.data.text.reading import read_text

WITHOUT = {
    "the attributes' score": ["attributes"],
    "the patches": ["patches"],
    "the attributes and the patches": ["attributes", "patches"],
    "the neighbours": ["written", "photographed"],
    "the written scenes": ["written"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="as for make_starter.py")
    parser.add_argument("text")
    parser.add_argument("labelled", type=Path, nargs="+", help="folders of photos, each with a labels.jsonl")
    parser.add_argument("--scorer", type=Path, required=True, help="the truth.py that comes with those labels")
    parser.add_argument("--model", default="starter")
    args = parser.parse_args()
    train, text = neighbourcap.load_captions(args.data)["train"], list(read_text(args.text).values())
    (check, regions, labels, _), model = unjudged(train, text), neighbourcap.pipeline(args.model).model
    owners = list(itertools.chain(*([name] * count for name, count in SIGNS.items())))
    for row, witnesses in WITHOUT.items():
        check.trust_in_shares = 0.0 if "attributes" in witnesses else type(check).trust_in_shares
        fit_judges(check, regions, labels, [sign for sign, owner in enumerate(owners) if owner in witnesses])
        with patch("neighbourcap.models.recall.stored_check", lambda: check):
            for folder in args.labelled:
                found = captioned(model, labelled_photos(folder), borrowed_captions="written" not in witnesses)
                print(
                    f"Without {row}, {folder.name}:", json.dumps(truth_scores(found, folder, args.scorer)), flush=True
                )


if __name__ == "__main__":
    main()
