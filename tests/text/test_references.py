from types import SimpleNamespace

import pytest

from neighbourcap.text.references import mentions_name, updated

REX = SimpleNamespace(text="Rex", kind="dog")


@pytest.mark.parametrize(
    ("caption", "renamed", "without"),
    [
        ("Rex on the sofa.", "Max on the sofa.", "A dog on the sofa."),
        ("Ann holds rex. REX sleeps.", "Ann holds Max. Max sleeps.", "Ann holds a dog. The dog sleeps."),
        ("A close up of Rex's face", "A close up of Max's face", "A close up of a dog's face"),
        ("Our dog Rex asleep.", "Our dog Max asleep.", "Our dog asleep."),
        ("Our dog, Rex, asleep.", "Our dog, Max, asleep.", "Our dog asleep."),
        ("Rex the dog asleep.", "Max the dog asleep.", "A dog asleep."),
        ("Our little Rex.", "Our little Max.", "Our little dog."),
        ("Old Rex\nat home", "Old Max\nat home", "An old dog\nat home"),
    ],
)
def test_a_caption_follows_its_name(caption, renamed, without):
    assert updated(caption, REX, SimpleNamespace(text="Max", kind="dog")) == renamed
    assert updated(caption, REX, None) == without
    assert updated(caption, REX, REX) == caption


@pytest.mark.parametrize(
    ("name", "refers", "does_not"),
    [
        ("Rex", "rex asleep", "A T-Rex, Rexford, a rex rabbit and Rex Harrison."),
        ("Blue", "Blue sleeps.", "Blue sky over a blue boat, in blue."),
        ("Ginger", "A bed with Ginger on it.", "Ginger cat with a bowl of ginger."),
        ("Zoë", "ZOE\u0308 asleep", "Zoe asleep"),
        ("ポチ", "庭のポチです", "庭の犬です"),
        (r"\1 (.*)", r"With \1 (.*) at home", "With 1 at home"),
    ],
)
def test_an_ordinary_word_is_not_taken_for_the_name(name, refers, does_not):
    assert mentions_name(refers, name)
    assert not mentions_name(does_not, name)
