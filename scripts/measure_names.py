"""The figures of docs/names.md: how well taught names are recognised, and what they do to captions.

DATA holds dreambooth/, things-at-home/ and coco-6k/. The first draw teaches each thing's first photos, and the others
teach random ones. A name that is refused counts as missed. Captions are scored in the first draw only.
"""

import argparse
import json
import logging
import random
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import mean

import datasets
import numpy as np
import torch
from PIL import Image

import neighbourcap
from neighbourcap.data.extraction import cache_features
from neighbourcap.memory.names.recognising import recognise
from neighbourcap.text.kinds import kind_of

PETS = ("dog", "cat")


def percent(flags):
    return 100 * mean(map(float, flags))


def names_in(memory, regions):
    return {each.name.text.lower() for each in recognise(memory, regions)}


def by_folder(root):
    return {folder.name: sorted(folder.glob("*.jpg")) for folder in sorted(root.iterdir()) if folder.is_dir()}


class Trial:
    def __init__(self, args):
        self.args, self.pipe = args, neighbourcap.pipeline(args.model, backbone_precision=args.backbone_precision)
        self.own_memory, home = self.pipe.model.memory, args.data / "things-at-home"
        self.sets = {"dreambooth": by_folder(args.data / "dreambooth"), "things-at-home": by_folder(home / "things")}
        self.look_alikes = by_folder(home / "look-alikes")
        files = [file for group in (*self.sets.values(), self.look_alikes) for own in group.values() for file in own]
        photos = datasets.Dataset.from_dict({"image": list(map(str, files))}).cast_column("image", datasets.Image())
        self.regions = dict(zip(files, self.cached(photos), strict=True))
        self.everyday = self.cached(neighbourcap.load_captions(args.data / "coco-6k")["validation"])

    def cached(self, photos):
        split = cache_features(photos, self.pipe.model.extractor, strict=True)
        return [split.regions(row).astype(np.float32) for row in range(len(split))]

    def teach(self, folder, name, files):
        """Whether it was accepted. It is taught in capitals, since "dog" in a caption would pass for the name."""
        try:
            neighbourcap.add_name(folder, name.upper(), [self.regions[file] for file in files], model=self.pipe)
        except neighbourcap.NeighbourcapError:
            return False
        return True

    def found(self, memory, file):
        return names_in(memory, self.regions[file])

    def f1(self, memory, truth):
        found = {file: self.found(memory, file) for file in truth}
        right = sum(truth[file] in names for file, names in found.items())
        return 200 * right / (sum(map(len, found.values())) + sum(map(bool, truth.values())))

    def draw(self, title, count, number, folder):
        things, rng = self.sets[title], random.Random(number)
        taught = {name: rng.sample(files, count) if number else files[:count] for name, files in things.items()}
        figures = {"refused": percent([not self.teach(folder, name, files) for name, files in taught.items()])}
        memory = neighbourcap.NeighbourMemory.load(folder)
        truth = {file: name for name, files in things.items() for file in files if file not in taught[name]}
        strangers = [file for files in self.look_alikes.values() for file in files] * (title == "things-at-home")
        figures["f1"] = self.f1(memory, truth | dict.fromkeys(strangers))
        figures["coco_named"] = percent([bool(recognise(memory, regions)) for regions in self.everyday])
        if strangers:
            figures["look_alikes_named"] = percent([bool(self.found(memory, file)) for file in strangers])
        else:
            figures |= self.other_pets(memory, things)
        if number == 0:
            figures |= self.captions(memory, truth, title) | self.pairs(memory, truth, rng, count)
            if self.args.verbose:
                print({name.text: [name.kind, *name.also_called] for name in memory.names})
        return figures

    def other_pets(self, memory, things):
        """How often a pet that wasn't taught gets a name: with all others taught, and with one other of its kind."""
        pets, among_all, beside_one = [name for name in things if name.rstrip("0123456789") in PETS], [], []
        for pet in pets:
            others = replace(memory, names=[name for name in memory.names if name.text != pet.upper()])
            among_all += [bool(self.found(others, file)) for file in things[pet]]
            for name in (name for name in others.names if name.text.lower().rstrip("0123456789") == pet[:3]):
                alone = replace(memory, names=[name])
                beside_one += [bool(self.found(alone, file)) for file in things[pet]]
        return {"untaught_pets_named": percent(among_all), "by_a_single_name": percent(beside_one)}

    def captions(self, memory, truth, title):
        self.pipe.model.memory, files = memory, list(truth)
        named, plain = (
            [each[0]["generated_text"] for each in self.pipe([self.regions[file] for file in files], use_names=use)]
            for use in (True, False)
        )
        self.pipe.model.memory = self.own_memory
        if self.args.verbose:
            for file, before, after in zip(files, plain, named, strict=True):
                print(truth[file], *self.found(memory, file), "|", before, "|", after if after != before else "")
        rows = zip(files, named, strict=True)
        said = [truth[file].upper() in text for file, text in rows if truth[file] in self.found(memory, file)]
        figures = {"recognised_and_in_caption": percent(said)}
        if title == "things-at-home":
            root = self.args.data / title
            written = json.loads((root / "captions.json").read_text(encoding="utf-8"))
            references = {str(file): written[file.relative_to(root).as_posix()] for file in files}
            for key, texts in (("cider_with_names", named), ("cider_without", plain)):
                predictions = dict(zip(references, texts, strict=True))
                figures[key] = neighbourcap.score_captions(predictions, references, metrics=["cider"])["cider"]
        return figures

    def pairs(self, memory, truth, rng, count):
        """Two things' photos, pasted side by side. These go through the backbone."""
        extractor, found = self.pipe.model.extractor, []
        for _ in range(self.args.pairs if count > 1 else 0):
            names, both = rng.sample(sorted(set(truth.values())), 2), Image.new("RGB", (512, 256))
            for side, name in enumerate(names):
                file = rng.choice([file for file in truth if truth[file] == name])
                both.paste(Image.open(file).resize((256, 256)), (256 * side, 0))
            (output,) = extractor.run([extractor.pixels(both)], torch.device("cpu"))
            found.append((names_in(memory, extractor.regions(output).numpy()), {*names}))
        if not found:
            return {}
        wrong = percent([bool(given - right) for given, right in found])
        return {"pairs_both_named": percent([right <= given for given, right in found]), "pairs_wrong_name": wrong}

    def mixtures(self, folder):
        """How often a photo each of two things of different kinds is refused as one name."""
        rows = (self.args.data / "dreambooth/kinds.csv").read_text(encoding="utf-8").splitlines()[1:]
        kinds, rng = {name: kind_of(kind.split()) for name, kind in (row.split(",") for row in rows)}, random.Random(0)
        pairs = [(one, other) for one in kinds for other in kinds if kinds[one] < kinds[other]]
        chosen = [[rng.choice(self.sets["dreambooth"][name]) for name in pair] for pair in rng.sample(pairs, 40)]
        return percent([not self.teach(folder, f"mixture {at}", files) for at, files in enumerate(chosen)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", help="default: the starter")
    parser.add_argument("--backbone_precision", default="int8")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--pairs", type=int, default=0, help="photos of two things to paste together for each set")
    parser.add_argument("--verbose", action="store_true", help="print the kinds and the captions too")
    args = parser.parse_args()
    logging.getLogger("neighbourcap").setLevel(logging.ERROR)
    trial = Trial(args)
    for title, count in ((title, count) for count in (3, 1) for title in trial.sets):
        figures = defaultdict(list)
        for number in range(args.draws):
            with tempfile.TemporaryDirectory() as folder:
                for key, value in trial.draw(title, count, number, folder).items():
                    figures[key].append(value)
        means = {key: round(mean(values), 1) for key, values in figures.items()}
        print(json.dumps({"set": title, "photos": count, **means, "f1_by_draw": [round(f, 1) for f in figures["f1"]]}))
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps({"mixtures_refused": trial.mixtures(folder)}))


if __name__ == "__main__":
    main()
