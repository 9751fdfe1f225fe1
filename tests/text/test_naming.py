import pytest

from neighbourcap.text.naming import Thing, with_names

REX, MAX, TOM = Thing("Rex", "dog"), Thing("Max", "beagle"), Thing("Tom", "cat")
BO, MUG, SHOES = Thing("Bo", "stuffed animal", ["sheep"]), Thing("Skully", "mug"), Thing("Zoom", "running shoes")
SHOWN = ". The photo shows Rex."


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
        ("Shoes on a rack.", [SHOES], "Zoom on a rack."),
        ("A dog on a bed.", [REX, MAX], "Rex and Max on a bed."),
        ("A dog and cat next to each other.", [REX], "Rex and a cat next to each other."),
        ("A dog and cat on a bed.", [REX, TOM], "Rex and Tom on a bed."),
        ("A dog.", [REX, MUG], "Rex and Skully."),
        ("A toy cat on a desk.", [Thing("Bast", "figurine")], "Bast on a desk."),
        ("", [REX], ""),
        ("An axolotl swims in a tank.", [Thing("Axel", "Axolotl")], "Axel swims in a tank."),
        ("A man walks on the beach.", [Thing("Bondi", "beach")], "A man walks on Bondi."),
    ],
)
def test_the_name_takes_the_place_of_the_whole_phrase(caption, things, named):
    assert with_names(caption, things) == named


@pytest.mark.parametrize(
    ("caption", "named"),
    [
        (
            "A small brown dog with a red collar lies on a sofa. The dog is looking at the camera.",
            "Rex, with a red collar, lies on a sofa. Rex is looking at the camera.",
        ),
        ("The image shows a small, playful dog. The dog's fur is wet.", "The image shows Rex. Rex's fur is wet."),
        ("A fluffy, golden-brown dog, possibly a corgi, sits.", "Rex, possibly a corgi, sits."),
        ("A man with his charming and playful dog.", "A man with Rex."),
        ("A sofa. It is empty.", "A sofa. It is empty. The photo shows Rex."),
        ("Ein Hund in einem Park.", "Ein Hund in einem Park. (Rex)"),
        ("Un chien sur un sofa, hot dog.", "Un chien sur un sofa, hot dog. (Rex)"),
        ("犬が寝ている。", "犬が寝ている。 (Rex)"),
    ],
)
def test_a_long_or_foreign_caption_stays_sound(caption, named):
    assert with_names(caption, [REX]) == named


@pytest.mark.parametrize(
    ("caption", "things", "ending"),
    [
        ("A laptop on a desk.", [MUG], ", with Skully."),
        ("A desk with a laptop.", [MUG], " and Skully."),
        ("A laptop on a desk.", [MUG, BO], ", with Skully and Bo."),
        ("A cat on a bed.", [REX], ", with Rex."),
        ("A dog bed in a dog park.", [Thing("Rex", None)], ", with Rex."),
        ("A teddy bear on a bed.", [Thing("Rex", "bear")], SHOWN),
        ("Two dogs are playing.", [REX], ", one of them Rex."),
        ("Stuffed animals on a bed.", [BO], ", one of them Bo."),
        ("A dog chases another dog.", [REX], SHOWN),
        ("A dog chases another.", [REX], SHOWN),
        ("A dog barks at a puppy.", [REX], SHOWN),
        ("A dog shaped cake.", [REX], SHOWN),
        ("A pair of cream-colored boots on a floor.", [Thing("Rex", "boot")], SHOWN),
        ("Pink sunglasses with gold rims are on a bed.", [Thing("Rex", "sunglasses")], SHOWN),
        ("A man is holding a baby.", [REX], SHOWN),
        ("A dog mid-stride.", [REX], SHOWN),
        ("A stuffed dog on a bed.", [REX], SHOWN),
        ("A statue of a dog.", [REX], SHOWN),
        ("A man's dog on a bed.", [REX], SHOWN),
        ("A child dressed as a dog.", [REX], SHOWN),
        ("A dog that is wet sits on a bed.", [REX], SHOWN),
        ('A sign reads "a dog lives here".', [REX], SHOWN),
        ("A herd of sheep in a field.", [Thing("Rex", "sheep")], SHOWN),
        ("A dog barks at a puppy.", [REX, MAX], ". The photo shows Rex and Max."),
        ("A dog lies on a bed.", [REX, MAX], ". The photo shows Rex and Max."),
        ("Three dogs on a bed.", [REX, MAX], ". The photo shows Rex and Max."),
        ("Rex plays with a dog.", [REX], "."),
    ],
)
def test_a_name_that_has_no_clear_place_follows_the_caption(caption, things, ending):
    assert with_names(caption, things) == caption[:-1] + ending


@pytest.mark.parametrize("name", ["mr. whiskers", "Шарик", "ポチ", "ركس", r"\1 $& (.*)", "the cat", "<b>🐶</b>"])
def test_a_name_comes_out_as_typed_and_is_not_read_as_a_caption(name):
    assert with_names("A dog next to a cat.", [Thing(name, "dog"), TOM]) == f"{name} next to Tom."


def test_a_name_that_ends_the_sentence_gets_no_second_full_stop():
    assert with_names("A man with a dog.", [Thing("Rex Jr.", "dog")]) == "A man with Rex Jr."


def test_a_given_beginning_stays():
    assert with_names("A dog and a cat.", [REX, TOM], kept=len("A dog")) == "A dog and Tom."
