import json
import zipfile
from pathlib import Path

import pytest
from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS

from neighbourcap.metrics.java import JARS, find_java, run_java
from neighbourcap.text.ptb import ptb_tokens
from neighbourcap.text.words import caption_words

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_java = pytest.mark.skipif(find_java() is None, reason="needs Java")
CASES = {
    "A man's dog can't swim.": "a man 's dog ca n't swim .",
    "the dogs' bowls, it\u2019s said": "the dogs ' bowls , it 's said",
    "He cannot go and is gonna stay": "he can not go and is gon na stay",
    "a dog 's ball does n't roll": "a dog 's ball does n't roll",
    "Mr. Fox on Main St. at 5 p.m. today": "mr. fox on main st. at 5 p.m. today",
    "a car wash. in Wash. state": "a car wash . in wash. state",
    "a black/white T-shirt for a 20-year-old": "a black/white t-shirt for a 20-year-old",
    "1,000 disks of 3.5-inch size at 10:30 for $5": "1,000 disks of 3.5-inch size at 10:30 for $ 5",
    "AT&T and b&w": "at&t and b & w",
    "a cat (black) [sic]": "a cat -lrb- black -rrb- -lsb- sic -rsb-",
    "rock'n'roll at one o'clock, ma'am": "rock 'n' roll at one o'clock , ma'am",
    "a cat,a dog.The end!!": "a cat , a dog.the end !!",
    "Größe 10,5 im Café": "größe 10,5 im café",
    "left ||| right": "left | | | right",
}


def stanford_lines(captions):
    program = ["-cp", JARS / "tokenizer" / "stanford-corenlp-3.4.1.jar", "edu.stanford.nlp.process.PTBTokenizer"]
    text = "".join(" ".join(caption.split()) + "\n" for caption in captions)
    output = run_java(find_java(), [*program, "-preserveLines", "-lowerCase"], text=text, timeout=300)
    return output.split("\n")[: len(captions)]


def agreement(captions):
    expected = [[word for word in line.split() if word not in PUNCTUATIONS] for line in stanford_lines(captions)]
    same = sum(caption_words(caption) == words for caption, words in zip(captions, expected, strict=True))
    print(f"{same} of {len(captions)} captions agree")
    return same / len(captions)


@pytest.mark.parametrize(("text", "tokens"), CASES.items())
def test_tokens(text, tokens):
    assert ptb_tokens(text) == tokens.split()


@needs_java
def test_the_cases_are_what_the_stanford_jar_gives():
    assert stanford_lines(CASES) == list(CASES.values())


@needs_java
@pytest.mark.real_data
def test_agrees_with_the_jar_on_real_captions():
    def read(name):
        return (DATA / name).read_text(encoding="utf-8")

    captions = [line.split("\t")[1] for line in read("flickr8k/Flickr8k.token.txt").splitlines()]
    aerial = json.loads(read("ucm-captions/dataset.json"))["images"]
    captions += [sentence["raw"] for image in aerial for sentence in image["sentences"]]
    coco = json.loads(read("scoring/predictions.json")) + json.loads(read("scoring/references.json"))["annotations"]
    assert agreement(captions + [row["caption"] for row in coco]) >= 0.999


@needs_java
@pytest.mark.slow
def test_agrees_with_the_jar_on_coco_training_captions():
    with zipfile.ZipFile(JARS / "spice" / "spice-1.0.jar") as jar:
        rows = json.loads(jar.read("coco/annotations/captions_train2014.json"))["annotations"]
    assert agreement([row["caption"] for row in rows[:100_000]]) >= 0.999
