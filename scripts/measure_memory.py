"""What edits to its memory do to a model that was trained on everyday photos: the figures of docs/names.md."""

import argparse
import json
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset, Image

import neighbourcap
from neighbourcap.captioning.evaluation import predict
from neighbourcap.captioning.evidence import UNFAMILIAR_BELOW
from neighbourcap.data.extraction import CachedSplit, cache_features
from neighbourcap.data.neighbours import find_neighbours
from neighbourcap.data.processes import Processes
from neighbourcap.models.search.search import PLAIN_SEARCH
from neighbourcap.text.words import caption_words
from neighbourcap.training.neighbour_report import retrieved_captions

# UCM's files come in hundreds of one kind. For ten of them: the kind's word, and one that no tokenizer has seen.
KINDS = {
    0: ("farmland|cropland", "zorvex"),
    1: ("airport", "quillabong"),
    5: ("chaparral", "Mbwetu"),
    8: ("freeways?", "XK-47"),
    9: ("golf", "plimsk"),
    11: ("intersection", "Ærøvik"),
    13: ("mobile", "jaxxony"),
    14: ("overpass", "wuthrip"),
    17: ("runway", "snerg"),
    19: ("storage", "Tlaxcopé"),
}
SHOTS = 5
CORRECTIONS = Path(__file__).with_name("corrections.json")  # model-labelled, for each subject's first photo
PERSONAL = {"cat": "Ginger", "cat2": "Smokey", "dog": "Billy", "dog2": "Bear", "dog5": "Frank", "dog6": "Biscuit"}
PERSONAL |= {"dog7": "Rex", "bear_plushie": "Mr Buttons", "teapot": "Gran's teapot", "backpack": "Anna's backpack"}
PLACES = ("in Paris", "at Grandma's house", "on the beach in Cornwall", "in our kitchen")
OCCASIONS = ("on Christmas morning", "at the birthday party", "during the wedding")
FEW_LESSONS = ("backpack", "cat", "dog", "dog6", "teapot", "candle", "clock", "can", "berry_bowl")


def kind_of(image_id: str) -> int:
    return (int(Path(image_id).stem) - 1) // 100


def has(pattern: str, caption: str) -> bool:
    return re.search(rf"\b({pattern})\b", caption, re.IGNORECASE) is not None


def words(caption: str) -> tuple[str, ...]:
    return tuple(caption_words(caption))


def percent(flags: list[bool]) -> float:
    return round(100 * float(np.mean(flags)), 1)


def cider(captions: dict[str, str], references: dict[str, list[str]]) -> float:
    chosen = {image_id: captions[image_id] for image_id in references}
    return round(neighbourcap.score_captions(chosen, references, metrics=["cider"])["cider"], 2)


def references_of(split: CachedSplit) -> dict[str, list[str]]:
    return dict(zip(split.table["image_id"][:], split.table["captions"][:], strict=True))


def copied_whole(captions: dict[str, str], memory: Any) -> float:
    stored = {words(caption) for entry in memory for caption in entry.captions}
    return percent([words(caption) in stored for caption in captions.values()])


def with_random_neighbours(memory: Any) -> Any:
    blind, rng = replace(memory), np.random.default_rng(0)
    blind.search = lambda keys, count, _: (
        rng.integers(len(memory), size=(len(keys), count)),
        np.ones((len(keys), count)),
    )
    return blind


class Trials:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.model, self.folder = neighbourcap.pipeline(args.model).model, folder
        self.written: dict[Any, dict[str, str]] = {}
        self.dreambooth, self.corrections = args.dreambooth, json.loads(CORRECTIONS.read_text(encoding="utf-8"))
        self.own_memory, ucm = self.model.memory, neighbourcap.load_captions(args.ucm)
        self.ucm_train, self.ucm = ucm["train"], cache_features(ucm[args.ucm_split], self.model.extractor)
        self.everyday = cache_features(neighbourcap.load_captions(args.data)["validation"], self.model.extractor)

    def captions(self, split: CachedSplit, memory: Any, at_random: bool = False, **options: Any) -> dict[str, str]:
        key = (*split.table["image_id"][:], memory.fingerprint, at_random, *options.items())
        if key not in self.written:
            self.model.memory = with_random_neighbours(memory) if at_random else memory
            self.written[key] = predict(self.model, [split], Processes.alone(), 32, **options).captions
        return self.written[key]

    def everyday_cider(self, memory: Any, **options: Any) -> float:
        return cider(self.captions(self.everyday, memory, **options), references_of(self.everyday))

    def own(self) -> dict[str, Any]:
        captions = self.captions(self.everyday, self.own_memory)
        return {
            "cider": cider(captions, references_of(self.everyday)),
            "copied_whole": copied_whole(captions, self.own_memory),
            "plain": self.everyday_cider(self.own_memory, **PLAIN_SEARCH),
            "neighbour_words_alone": self.everyday_cider(self.own_memory, consensus=False),
            "consensus_alone": self.everyday_cider(self.own_memory, neighbour_words=False),
        }

    def poor(self) -> dict[str, Any]:
        entries, empty = list(self.own_memory), replace(self.own_memory, segments=())
        order = np.random.default_rng(0).permutation(len(entries)).tolist()
        wrong = (replace(entry, captions=entries[other].captions) for entry, other in zip(entries, order, strict=True))
        return {
            "random_neighbours": self.everyday_cider(self.own_memory, at_random=True),
            "shuffled_captions": self.everyday_cider(empty.extended(wrong, len(entries), self.folder / "shuffled")),
            "empty_memory": self.everyday_cider(empty),
        }

    def swapped(self) -> dict[str, Any]:
        memory = neighbourcap.build_memory(self.ucm_train, self.folder / "ucm", self.model)
        references, stored = references_of(self.ucm), {words(text) for entry in memory for text in entry.captions}
        unseen = {name: [text for text in texts if words(text) not in stored] for name, texts in references.items()}
        unseen = {name: texts for name, texts in unseen.items() if texts}
        retrieved = retrieved_captions(memory, find_neighbours(self.ucm, memory, 9)[0])
        systems = {
            "model": self.captions(self.ucm, memory),
            "retrieval_alone": dict(zip(references, retrieved, strict=True)),
            "model_with_its_own_memory": self.captions(self.ucm, self.own_memory),
        }
        return {"images_with_unseen_references": len(unseen)} | {
            name: {
                "cider": cider(captions, references),
                "cider_on_unseen_references": cider(captions, unseen),
                "copied_whole": copied_whole(captions, memory),
            }
            for name, captions in systems.items()
        }

    def lessons(self, variant: str) -> Dataset:
        ids = self.ucm_train["image_id"][:]
        in_order = sorted(range(len(ids)), key=lambda row: int(Path(ids[row]).stem))
        rows = [row for kind in KINDS for row in [row for row in in_order if kind_of(ids[row]) == kind][:SHOTS]]

        def rewritten(image_id: str, captions: list[str]) -> dict[str, list[str]]:
            pattern, made_up = KINDS[kind_of(image_id)]
            if variant != "five_captions":
                captions = [next((text for text in captions if has(pattern, text)), captions[0])]
            if variant == "made_up_word":
                captions = [re.sub(rf"\b({pattern})\b", made_up, captions[0], flags=re.IGNORECASE)]
            return {"captions": captions}

        return self.ucm_train.select(rows).map(rewritten, input_columns=["image_id", "captions"], keep_in_memory=True)

    def taught(self) -> dict[str, Any]:
        results, before = {}, self.captions(self.everyday, self.own_memory)
        for variant in ("five_captions", "one_caption", "made_up_word"):
            memory = neighbourcap.add_to_memory(
                self.own_memory, self.lessons(variant), output_dir=self.folder / variant
            )
            patterns = {kind: pair[variant == "made_up_word"] for kind, pair in KINDS.items()}
            captions = [(kind_of(name), text) for name, text in self.captions(self.ucm, memory).items()]
            any_word, everyday = "|".join(patterns.values()), self.captions(self.everyday, memory)
            results[variant] = {
                "get_their_word": percent([has(patterns[kind], text) for kind, text in captions if kind in KINDS]),
                "other_kinds_get_one": percent([has(any_word, text) for kind, text in captions if kind not in KINDS]),
                "everyday_photos_gain_one": sum(has(any_word, everyday[i]) > has(any_word, before[i]) for i in before),
            }
        return results

    def with_corrections(self, subjects: Any, name: str) -> Any:
        lessons = {min((self.dreambooth / subject).glob("*.jpg")): self.corrections[subject] for subject in subjects}
        return neighbourcap.add_to_memory(self.own_memory, lessons, output_dir=self.folder / name)

    def other_photos(self, subjects: Any) -> CachedSplit:
        files = [str(file) for subject in subjects for file in sorted((self.dreambooth / subject).glob("*.jpg"))[1:]]
        photos = Dataset.from_dict({"image_id": files, "image": files, "captions": [[]] * len(files)})
        return cache_features(photos.cast_column("image", Image()), self.model.extractor)

    def corrected(self) -> dict[str, Any]:
        """Two photos each of ten subjects are corrected. Every other caption that changes is listed, to be read."""
        lessons = {}
        for at, subject in enumerate(PERSONAL):
            first, second = sorted((self.dreambooth / subject).glob("*.jpg"))[:2]
            place, occasion = PLACES[at % len(PLACES)], OCCASIONS[at % len(OCCASIONS)]
            lessons[first] = f"{self.corrections[subject][:-1]} {place} {occasion}."
            lessons[second] = f"{PERSONAL[subject]} with Maeve {place} {occasion}."
        memory = neighbourcap.add_to_memory(self.own_memory, lessons, output_dir=self.folder / "corrected")
        photos, results = self.other_photos(self.corrections), {}
        for title, split in (("dreambooth", photos), ("everyday", self.everyday)):
            before, after = (self.captions(split, each) for each in (self.own_memory, memory))
            others = [name for name in before if Path(name) not in lessons]
            changed = [(before[name], after[name]) for name in others if before[name] != after[name]]
            results[title] = {"photos": len(others), "changed": changed}
        return results

    def familiarity(self, split: CachedSplit, memory: Any) -> np.ndarray:
        self.model.memory = memory
        found = (self.model.retrieve(torch.from_numpy(split.regions(row))[None])[0] for row in range(len(split)))
        return np.array([each.familiarity for each in found])

    def familiar(self) -> dict[str, Any]:
        like, unlike = (self.familiarity(split, self.own_memory) for split in (self.everyday, self.ucm))
        untaught = self.other_photos([subject for subject in self.corrections if subject not in FEW_LESSONS])
        memories = (self.own_memory, self.with_corrections(FEW_LESSONS, "few"))
        before, after = (self.familiarity(untaught, memory) for memory in memories)
        return {
            "auroc": float((np.sign(like[:, None] - unlike).mean() + 1) / 2),
            "everyday_unfamiliar": percent(list(like < UNFAMILIAR_BELOW)),
            "ucm_unfamiliar": percent(list(unlike < UNFAMILIAR_BELOW)),
            "untaught_unfamiliar": [percent(list(each < UNFAMILIAR_BELOW)) for each in (before, after)],
            "untaught_rise_by_a_tenth": percent(list(after - before > 0.1)),
            "vases": [
                each[["vase" in name for name in untaught.table["image_id"]]].tolist() for each in (before, after)
            ],
        }


def main() -> None:
    trials = ["own", "poor", "swapped", "taught", "corrected", "familiar"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("ucm")
    parser.add_argument("dreambooth", type=Path)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--ucm_split", default="test")
    parser.add_argument("--trials", nargs="+", choices=trials, default=trials)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        runner = Trials(args, Path(folder))
        for name in args.trials:
            print(json.dumps({name: getattr(runner, name)()}), flush=True)


if __name__ == "__main__":
    main()
