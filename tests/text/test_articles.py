import pytest

from neighbourcap.text.articles import article_for

NOUNS = {
    "a": ["dog", "cactus", "camera lens", "coat of arms", "uniform", "urinal", "usb hub", "one way sign", "ewe"],
    "an": ["owl", "umbrella", "urn", "onion", "hourglass", "x-ray"],
    "some": ["binoculars", "onion rings", "french fries"],
}


@pytest.mark.parametrize("article", NOUNS)
def test_a_noun_gets_its_article(article):
    assert {noun: article_for(noun) for noun in NOUNS[article]} == dict.fromkeys(NOUNS[article], article)
