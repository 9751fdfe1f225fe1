import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_world import BOS_ID, EOS_ID
from transformers import AutoTokenizer

from neighbourcap.models.attribute.vocabulary import frequent_attributes
from neighbourcap.text.caption_encoder import CaptionEncoder
from neighbourcap.text.normalising import tidy_caption
from neighbourcap.text.tokenizers import extend_tokenizer, train_tokenizer

CAPTIONS = ["A brown dog runs through the meadow ."] * 30 + ["The man 's t-shirt is red !"] * 30 + ["A zebra"]


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    train_tokenizer(CAPTIONS, "open").save_pretrained(folder)
    return AutoTokenizer.from_pretrained(folder)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.text()
    | st.sampled_from(["iPhone 15 Pro, Größe 10,5", "一只狗在草地上跑。", "a <s> and </s> <pad>", " two  spaces "])
)
def test_the_open_tokenizer_gives_text_back_as_written(tokenizer, text):
    assert tokenizer.decode(tokenizer(text).input_ids, skip_special_tokens=True) == text
    encoder = CaptionEncoder(tokenizer)
    assert encoder.texts(encoder.targets([text])["input_ids"]) == [tidy_caption(text)]


def test_frequent_words_are_whole_and_rare_ones_are_pieces(tokenizer):
    assert len(tokenizer.tokenize("meadow through dog")) == 3
    assert len(tokenizer.tokenize("zebra")) > 1


def test_the_word_tokenizer_is_the_papers_list():
    words = train_tokenizer(CAPTIONS, "word", 5)
    assert words.tokenize("The man's T-shirt, a 'zebra'.") == ["the", "man's", "t-shirt", "a", "<unk>"]


def test_a_small_set_still_gets_a_vocabulary():
    captions = [f"item{index} in box{index % 100}" for index in range(200)]
    assert "<unk>" not in train_tokenizer(captions, "word").tokenize(captions[7])
    assert len(train_tokenizer([f"{word} {word}" for word in ("kettle", "teapot")], "open").tokenize("kettle")) == 1


def test_a_script_without_spaces_gets_pieces_longer_than_bytes():
    captions = [
        f"{who}在{where}上{does}"
        for who in ("一只狗", "两个孩子", "一个男人")
        for where in ("草地", "沙滩")
        for does in ("跑", "玩耍")
    ]
    assert len(train_tokenizer(captions, "open").tokenize("两个孩子在沙滩上跑")) <= 5


@pytest.mark.parametrize("kind", ["open", "word"])
def test_extending_keeps_every_id_and_adds_whole_words(kind):
    old = train_tokenizer(CAPTIONS, kind)
    new = extend_tokenizer(old, ["a runway beside the meadow"] * 5)
    assert old.get_vocab().items() < new.get_vocab().items()
    assert new("runway", add_special_tokens=False).input_ids[0] >= len(old)
    assert new(CAPTIONS[0]).input_ids == old(CAPTIONS[0]).input_ids


def test_a_cut_caption_has_no_end_token(tokenizer):
    whole, cut, empty = CaptionEncoder(tokenizer).targets(["A dog runs", "A brown dog runs", ""], 3)["labels"].tolist()
    assert (whole[0], whole[-1]) == (BOS_ID, EOS_ID)
    assert EOS_ID not in cut
    assert set(empty) == {-100}


@pytest.mark.parametrize(
    ("written", "tidy"),
    [
        ("The man 's dog , running .", "The man's dog, running."),
        ("a .22 rifle ,\tsize 10,5", "a .22 rifle, size 10,5"),
        ("Quoi ?", "Quoi ?"),
    ],
)
def test_only_spacing_is_mended(written, tidy):
    assert tidy_caption(written) == tidy


def test_attributes_are_content_words_by_frequency():
    assert frequent_attributes(["A dog (big) is under the table.", "The dog and a cat", "a Cat, a dog"], 4) == [
        "dog",
        "cat",
        "big",
        "table",
    ]
