import pytest

from neighbourcap.text.naming import Thing, with_names

REX, MAX, TOM = Thing("Rex", "dog"), Thing("Max", "beagle"), Thing("Tom", "cat")
BO, MUG, SHOES = Thing("Bo", "stuffed animal", ["sheep"]), Thing("Skully", "mug"), Thing("Zoom", "running shoes")


@pytest.mark.parametrize(
    ("caption", "things", "named"),
    [
        ("A brown dog lies on a sofa.", [REX], "Rex lies on a sofa."),
        ("A very small, brown and white puppy laying on a couch.", [REX], "Rex laying on a couch."),
        ("a sleeping golden retriever curled up on a rug", [REX], "Rex curled up on a rug"),
        ("Brown dog on a rug.", [REX], "Rex on a rug."),
        ("A man and his dog on a beach.", [REX], "A man and Rex on a beach."),
        ("A man and dog on a beach.", [REX], "A man and Rex on a beach."),
        ("A woman pets a dog.", [REX], "A woman pets Rex."),
        ("A woman holding small dog.", [REX], "A woman holding Rex."),
        ("A close up of a dog's face.", [REX], "A close up of Rex's face."),
        ("A black and white photo of a dog.", [REX], "A black and white photo of Rex."),
        ("A dog in a dog bed next to a hot dog.", [REX], "Rex in a dog bed next to a hot dog."),
        ("A dog that is laying on a bed.", [REX], "Rex is laying on a bed."),
        ("A man holds a dog that is wearing a hat.", [REX], "A man holds Rex, who is wearing a hat."),
        ("A cat watches a dog.", [REX, TOM], "Tom watches Rex."),
        ("Two brown dogs are playing.", [REX, MAX], "Rex and Max are playing."),
        ("A couple of dogs on a bed.", [REX, MAX], "Rex and Max on a bed."),
        ("A black dog and a white dog on a bed.", [REX, MAX], "Rex and Max on a bed."),
        ("A brown teddy bear sitting on a chair.", [BO], "Bo sitting on a chair."),
        ("A dog chews a stuffed giraffe.", [BO, REX], "Rex chews Bo."),
        ("A white sheep on a desk.", [BO], "Bo on a desk."),
        ("A statue of a black cat on a shelf.", [Thing("Bast", "figurine")], "Bast on a shelf."),
        ("A coffee cup next to a laptop.", [MUG], "Skully next to a laptop."),
        ("A cup of coffee next to a mug.", [MUG], "A cup of coffee next to Skully."),
        ("A cup of coffee on a desk.", [MUG], "Skully with coffee on a desk."),
        ("A pair of white sneakers are on the floor.", [SHOES], "Zoom is on the floor."),
        ("A pair of shoes sit on a bench.", [SHOES], "Zoom sits on a bench."),
        ("An axolotl swims in a tank.", [Thing("Axel", "Axolotl")], "Axel swims in a tank."),
        ("A man walks on the beach.", [Thing("Bondi", "beach")], "A man walks on Bondi."),
    ],
)
def test_the_name_takes_the_place_of_the_whole_phrase(caption, things, named):
    assert with_names(caption, things) == named


@pytest.mark.parametrize(
    ("caption", "things"),
    [
        ("Two dogs are playing.", [REX]),
        ("Dogs on a beach.", [REX]),
        ("A dog chases another dog.", [REX]),
        ("A dog chases another.", [REX]),
        ("A dog barks at a puppy.", [REX]),
        ("A dog barks at a puppy.", [REX, MAX]),
        ("A dog on a bed.", [REX, MAX]),
        ("Three dogs on a bed.", [REX, MAX]),
        ("A dog bed in a dog park.", [REX]),
        ("A dog shaped cake.", [REX]),
        ("A stuffed dog on a bed.", [REX]),
        ("A statue of a dog.", [REX]),
        ("A man's dog on a bed.", [REX]),
        ("A child dressed as a dog.", [REX]),
        ("A dog that is wet sits on a bed.", [REX]),
        ("A herd of sheep in a field.", [Thing("Dolly", "sheep")]),
        ("A teddy bear on a bed.", [Thing("Bruno", "bear")]),
        ("A man feeds a sheep.", [BO]),
        ("Shoes on a rack.", [SHOES]),
        ("Rex plays with a dog.", [REX]),
        ("A dog on a bed.", [Thing("Rex", None)]),
        ("", [REX]),
    ],
)
def test_a_doubtful_caption_is_left_alone(caption, things):
    assert with_names(caption, things) == caption


@pytest.mark.parametrize("name", ["mr. whiskers", "Шарик", "ポチ", "ركس", r"\1 $& (.*)", "the cat", "<b>🐶</b>"])
def test_a_name_comes_out_as_typed_and_is_not_read_as_a_caption(name):
    assert with_names("A dog next to a cat.", [Thing(name, "dog"), TOM]) == f"{name} next to Tom."


def test_a_name_that_ends_the_sentence_gets_no_second_full_stop():
    assert with_names("A man with a dog.", [Thing("Rex Jr.", "dog")]) == "A man with Rex Jr."


def test_a_given_beginning_stays():
    assert with_names("A dog and a cat.", [REX, TOM], kept=len("A dog")) == "A dog and Tom."
