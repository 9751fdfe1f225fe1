"""How often does a given attribute reach the caption?

For each validation photo, give one noun from its references that the model didn't predict, and count the
captions that hold it: without steering, through the model alone (`unforced`), and with the nudge on decoding
that the attribute family has.
"""

import argparse
import json
import random
from collections import Counter
from collections.abc import Iterable

import neighbourcap
from neighbourcap.data.extraction import cache_features
from neighbourcap.models.search.search import PLAIN_SEARCH
from neighbourcap.text.words import caption_words

ARTICLES = {"a", "an", "the"}
AFTER_A_NOUN = {"", "in", "on", "with", "of", "at", "is", "are", "near", "while"}


def nouns_of(captions: Iterable[str]) -> set[str]:
    """Words that often stand alone between an article and a preposition, "is" or the end."""
    counts: Counter[str] = Counter()
    as_noun: Counter[str] = Counter()
    for words in map(caption_words, captions):
        counts.update(words)
        triples = zip(["", *words], words, [*words[1:], ""], strict=False)
        as_noun.update(word for before, word, after in triples if before in ARTICLES and after in AFTER_A_NOUN)
    return {word for word, count in as_noun.items() if count >= 0.15 * counts[word]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--photos", type=int, default=100)
    args = parser.parse_args()
    data, pipe, rng = (
        neighbourcap.load_captions(args.data),
        neighbourcap.pipeline(args.model, **PLAIN_SEARCH),
        random.Random(0),
    )
    nouns = nouns_of(caption for captions in data["train"]["captions"] for caption in captions)
    nouns &= set(getattr(pipe.model.config, "attribute_words", nouns))  # open attributes take any word

    trials = []
    validation = cache_features(data["validation"], pipe.model.extractor)
    for number, row in enumerate(validation.table):
        photo = validation.regions(number)
        (plain,) = pipe(photo, return_attributes=True)
        mentioned = {word for caption in row["captions"] for word in caption_words(caption)}
        if missed := sorted(nouns & mentioned - {tag["word"] for tag in plain["attributes"]}):
            noun = rng.choice(missed)
            trial = {"noun": noun, "plain": plain["generated_text"]}
            for kind, options in (("unforced", {"steering_strength": 0}), ("nudged", {})):
                trial[kind] = pipe(photo, attributes=[noun], **options)[0]["generated_text"]
            trials.append(trial)
        if len(trials) == args.photos:
            break
    holding = {
        kind: sum(trial["noun"] in caption_words(trial[kind]) for trial in trials)
        for kind in ("plain", "unforced", "nudged")
    }
    print(json.dumps({"photos": len(trials), "captions_with_the_noun": holding, "trials": trials}, indent=1))


if __name__ == "__main__":
    main()
