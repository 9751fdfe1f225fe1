import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neighbourcap.text.words import caption_words, is_unspaced


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('A dog, "Rex" -- runs...', "a dog rex runs"),
        ("\u201cStop\u201d \u2014 it says\u2026", "stop it says"),
        ("one\rtwo\nthree\u2028four\x00five\x85six", "one two three four five six"),
        ("Cafe\u0301", "café"),
        ("a dog \U0001f415", "a dog"),
        ("¿Qué ves?", "qué ves"),
        ("एक कुत्ता दौड़ता है।", "एक कुत्ता दौड़ता है"),
        ("개가 달린다.", "개가 달린다"),
        ("一只狗\uff0c在跑。", "一 只 狗 在 跑"),
        ("新しいiPhone 15のケース", "新 し い iphone 15 の ケ ー ス"),
        ("หมาวิ่ง", "ห ม า วิ่ ง"),
        (" . ", ""),
    ],
)
def test_words(text, words):
    assert caption_words(text) == words.split()


def test_only_characters_of_scripts_without_spaces_are_unspaced():
    assert [is_unspaced(word) for word in ("狗", "วิ่", "dog", "größe", "개가")] == [True, True, False, False, False]


def test_changing_a_result_leaves_the_next_alone():
    caption_words("dog").append("cat")
    assert caption_words("dog") == ["dog"]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text() | st.text("ab1'.-|/@:&\u2028\r\ud800狗 "))
def test_any_text_gives_words_that_are_safe_on_one_line(text):
    words = caption_words(text)
    assert " ".join(words).encode().decode().split() == words
    assert not any("|||" in word for word in words)
