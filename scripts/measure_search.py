"""How well `search` finds photos: the figures of docs/results.md."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import neighbourcap
from neighbourcap.library import search
from neighbourcap.library.search import PhotoIndex

TAUGHT_PHOTOS = 2
TEAPOT_QUERIES = ("teapot", "a teapot", "a teapot on a shelf")


def percent(flags: Any) -> float:
    return round(100 * float(np.mean(flags)), 1)


def recall(pipe: Any, args: argparse.Namespace) -> dict[str, Any]:
    """Each caption is a query over the split's photos, and only its own photo is right."""
    images = json.loads((args.folder / "dataset.json").read_text(encoding="utf-8"))["images"]
    files = {file.name: file for file in (args.folder / "images").rglob("*")}
    captions = {
        str(files[image["filename"]]): [sentence["raw"] for sentence in image["sentences"][: args.captions]]
        for image in images
        if image["split"] == args.split
    }
    index = PhotoIndex(pipe.reader, list(captions))
    ranks = np.array(
        [
            [path for path, _ in index.search(text, len(captions))].index(photo)
            for photo, texts in captions.items()
            for text in texts
        ]
    )
    return {"photos": len(captions), "queries": len(ranks)} | {f"recall_at_{k}": percent(ranks < k) for k in (1, 10)}


def own_share(index: PhotoIndex, query: Any, own: list[Path], left_out: list[Path]) -> float:
    """The share of a subject's photos among as many results. Those that the query was made from don't count."""
    wanted = set(own) - set(left_out)
    found = [Path(path) for path, _ in index.search(query, len(own)) if Path(path) not in left_out]
    return len(wanted.intersection(found[: len(wanted)])) / len(wanted)


def teach(pipe: Any, names: dict[str, list[Path]], memory: Path) -> None:
    for name, photos in names.items():
        neighbourcap.add_name(memory, name, photos, model=pipe)
    pipe.model.memory = neighbourcap.NeighbourMemory.load(memory)


def subjects(pipe: Any, args: argparse.Namespace) -> dict[str, Any]:
    """For a folder with a folder of photos for each subject, one of which is called teapot."""
    photos = {folder.name: sorted(folder.iterdir()) for folder in sorted(args.folder.iterdir()) if folder.is_dir()}
    index = PhotoIndex(pipe.reader, args.folder)
    teapots = photos["teapot"]
    first = {query: round(own_share(index, query, teapots, []) * len(teapots)) for query in TEAPOT_QUERIES}
    by_photo = [own_share(index, file, own, [file]) for own in photos.values() for file in own]
    teach(pipe, {name: own[:TAUGHT_PHOTOS] for name, own in photos.items()}, args.scratch / "memory")
    by_name = [own_share(index, name, own, own[:TAUGHT_PHOTOS]) for name, own in photos.items()]
    figures = {"photos": len(by_photo), "teapots": len(teapots), "teapots_first": first}
    return figures | {"by_photo": percent(by_photo), "by_name": percent(by_name)}


def names_in_words(pipe: Any, args: argparse.Namespace) -> dict[str, Any]:
    """For things/NAME/, look-alikes/, and a captions.json whose captions call each thing by its NAME."""
    captions = json.loads((args.folder / "captions.json").read_text(encoding="utf-8"))
    taught = {own.name: sorted(own.iterdir())[:TAUGHT_PHOTOS] for own in sorted((args.folder / "things").iterdir())}
    teach(pipe, taught, args.scratch / "memory")
    photos = [file for file in sorted(args.folder.rglob("*.jpg")) if file not in taught.get(file.parent.name, ())]
    index = PhotoIndex(pipe.reader, photos)
    asked = {args.folder / file: texts[0] for file, texts in captions.items() if args.folder / file in photos}
    firsts = {photo: Path(index.search(text, 1)[0][0]) for photo, text in asked.items()}
    return {
        "photos": len(photos),
        "queries": len(asked),
        "first_is_the_photo": percent([first == photo for photo, first in firsts.items()]),
        "first_shows_the_thing": percent([first.parent == photo.parent for photo, first in firsts.items()]),
    }


def main() -> None:
    measures = {measure.__name__: measure for measure in (recall, subjects, names_in_words)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("folder", type=Path, help="for recall, with Karpathy's dataset.json and images/")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--split", default="test")
    parser.add_argument("--captions", type=int, default=5, help="how many of each photo's captions are queries")
    parser.add_argument("--prompt", default=search.PROMPT, help="what the words are put into")
    args = parser.parse_args()
    search.PROMPT = args.prompt
    with tempfile.TemporaryDirectory() as scratch:
        args.scratch = Path(scratch)
        print(json.dumps(measures[args.measure](neighbourcap.pipeline(args.model), args), indent=2))


if __name__ == "__main__":
    main()
