"""The figures of docs/names.md: how often a taught name is in the right captions, and in no others.

DATA holds dreambooth/, things-at-home/ and coco-6k/. All names of a set are taught at once. The first draw teaches each
thing's first photos, and the others teach random ones. A name that is refused counts as missed. Most settings were
chosen on every second thing, so each figure is given for those things, for the others, and for all.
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
from PIL import Image

import neighbourcap
from neighbourcap.captioning.recognition import recognise
from neighbourcap.captioning.settings import Settings
from neighbourcap.captioning.text_stage import finish
from neighbourcap.data.extraction import cache_features
from neighbourcap.text.references import mentions_name

PETS, PAIRS = ("dog", "cat"), 40


def by_folder(root):
    return {folder.name: sorted(folder.glob("*.jpg")) for folder in sorted(root.iterdir()) if folder.is_dir()}


def name_of(thing):
    return f"Q{thing.replace('_', '')}"  # since "dog" in a caption would pass for the name


class Trial:
    def __init__(self, args, folder):
        self.args, self.pipe, home = args, neighbourcap.pipeline(args.model), args.data / "things-at-home"
        self.sets = {"dreambooth": by_folder(args.data / "dreambooth"), "things-at-home": by_folder(home / "things")}
        self.look_alikes = [file for own in by_folder(home / "look-alikes").values() for file in own]
        self.pairs, self.folder, self.tuned_on = self.pasted(folder), folder, set()
        for things in self.sets.values():
            self.tuned_on |= set(list(things)[::2])
        files = [file for things in self.sets.values() for own in things.values() for file in own]
        files += [*self.look_alikes, *self.pairs]
        photos = datasets.Dataset.from_dict({"image": list(map(str, files))}).cast_column("image", datasets.Image())
        # Neither a reading nor a draft depends on the names, so each is made once.
        self.read = dict(zip(files, self.drafted(photos), strict=True))
        self.everyday = self.drafted(neighbourcap.load_captions(args.data / "coco-6k")["validation"], writes=False)

    def pasted(self, folder):
        """Two things' photos side by side, and what each shows."""
        things, rng, pairs = self.sets["things-at-home"], random.Random(1), {}
        for number in range(PAIRS):
            shown, both = rng.sample(sorted(things), 2), Image.new("RGB", (512, 256))
            for side, thing in enumerate(shown):
                both.paste(Image.open(rng.choice(things[thing][3:])).resize((256, 256)), (256 * side, 0))
            both.save(file := folder / f"pair{number}.png")
            pairs[file] = set(shown)
        return pairs

    def drafted(self, photos, writes=True):
        reader, settings = self.pipe.reader, Settings()
        split = cache_features(photos, reader.main.extractor, strict=True)
        images = [reader.prepare(split.regions(row).astype(np.float32)) for row in range(len(split))]
        drafts = [own[0]["generated_text"] for own in self.pipe(images)] if writes else ["A photo."] * len(images)
        return list(zip(reader.read(images, settings), drafts, strict=True))

    def caption(self, memory, read):
        """The things that were recognised, and those whose names are in the caption."""
        reading, draft = read
        found = recognise(memory, reading.regions.float().numpy(), reading.sight)
        text = finish(draft, replace(reading, names=found), Settings(), False).text
        if self.args.verbose and found and len(memory.names) > 1:
            print(draft, "|", text)
        things = {name_of(thing): thing for own in self.sets.values() for thing in own}
        return {things[each.name.text] for each in found}, {things[n] for n in things if mentions_name(text, n)}

    def draw(self, title, count, number, note):
        things, rng, folder = self.sets[title], random.Random(number), self.folder / f"{title}{count}-{number}"
        taught = {thing: rng.sample(files, count) if number else files[:count] for thing, files in things.items()}
        for thing, files in taught.items():
            try:
                regions = [self.read[file][0].regions.numpy() for file in files]
                neighbourcap.add_name(folder, name_of(thing), regions, model=self.pipe)
                note("refused", thing, False)
            except neighbourcap.NeighbourcapError:
                note("refused", thing, True)
        memory = neighbourcap.NeighbourMemory.load(folder)
        truth = {file: thing for thing, files in things.items() for file in files if file not in taught[thing]}
        for file in [*truth, *self.look_alikes * (title == "things-at-home")]:
            found, said = self.caption(memory, self.read[file])
            for thing in found:
                note("recognised_and_in_caption", thing, thing in said)
            for thing in said:
                note("precision", thing, thing == truth.get(file))
            if file in truth:
                note("recall", truth[file], truth[file] in said)
            else:
                note("look_alikes_named", None, bool(said))
        for read in self.everyday if number == 0 else ():
            note("coco_named", None, bool(self.caption(memory, read)[1]))
        for file, shown in self.pairs.items() if (title, number) == ("things-at-home", 0) else ():
            said = self.caption(memory, self.read[file])[1]
            note("pairs_both_named", None, shown <= said)
            note("pairs_with_a_wrong_name", None, bool(said - shown))
        for name in (name for name in memory.names if name.text[1:].rstrip("0123456789") in PETS):
            alone, pet = replace(memory, names=[name]), name.text[1:]
            for other, file in [(each, own) for each in things if each != pet for own in things[each]]:
                sort = "its_kind" if other.rstrip("0123456789") == pet[:3] else "another_kind"
                note(f"one_pets_name_on_{sort}", pet, bool(self.caption(alone, self.read[file])[1]))

    def figures(self, title, count):
        flags = defaultdict(lambda: defaultdict(list))

        def note(figure, thing, flag):
            for part in ("all", *(["tuned_on" if thing in self.tuned_on else "others"] if thing else ())):
                flags[part][figure].append(flag)

        for number in range(self.args.draws):
            self.draw(title, count, number, note)
        for part, own in flags.items():
            shares = {figure: 100 * mean(values) for figure, values in own.items()}
            shares["f1"] = 2 * shares["precision"] * shares["recall"] / (shares["precision"] + shares["recall"])
            yield {"set": title, "photos": count, "things": part} | {key: round(shares[key], 1) for key in shares}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", help="default: the starter")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--photos", type=int, nargs="+", default=[3, 1], help="how many teach each name")
    parser.add_argument("--verbose", action="store_true", help="print the captions too")
    args = parser.parse_args()
    logging.getLogger("neighbourcap").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(args, Path(folder))
        for count, title in ((count, title) for count in args.photos for title in trial.sets):
            for figures in trial.figures(title, count):
                print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
