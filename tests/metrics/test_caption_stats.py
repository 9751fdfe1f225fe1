import pytest

from neighbourcap.metrics.caption_stats import dangling_share


@pytest.mark.parametrize(
    "caption",
    ["A dog with a.", "a cat AND", "a man sits on", "a man with a dog sitting on", "a dog in", "a hut surrounded by"],
)
def test_dangling(caption):
    assert dangling_share([caption]) == 1


@pytest.mark.parametrize(
    "caption",
    ["A crowd looks on.", "a dog runs by", "a man with a red hat on", "a boy jumps in", "the letter A", "一只狗", ""],
)
def test_complete(caption):
    assert dangling_share([caption]) == 0


def test_share():
    assert dangling_share(["a dog with", "a dog", "a cat", "a cow"]) == 0.25
    assert dangling_share([]) == 0
