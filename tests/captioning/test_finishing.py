import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neighbourcap import Draft, Reading
from neighbourcap.captioning.limits import within_limits
from neighbourcap.captioning.settings import Settings
from neighbourcap.captioning.writers.answers import NoCaptionError, caption_of, has_enough
from neighbourcap.captioning.writers.prompted import PromptedWriter
from neighbourcap.captioning.writers.prompts import prompt_for
from neighbourcap.checking.banning import has_banned


def finished(answer, prompt="long", is_cut=False, language=""):
    return caption_of(answer, is_cut, prompt_for(Settings(prompt=prompt)), not language)


@pytest.mark.parametrize(
    ("answer", "caption"),
    [
        (" The image shows a dog on a sofa.", "A dog on a sofa."),
        ("In this picture I can see a dog and I can see the grass", "A dog and the grass."),
        ("This is a photo of two cats.", "Two cats."),
        ('Sure! Here\'s a caption for the photo:\n\n"A dog naps."\n\nLet me know if you want more!', "A dog naps."),
        ("<think>It is brown.</think>\n**Alt text:** A **brown** dog.", "A brown dog."),
        ("### Description\n- A dog.\n- A ball.\nWould you like more?", "A dog. A ball."),
        ("A dog. It is brown. It is brown. It is brown.", "A dog. It is brown."),
        ("A table with a cup, a cup, a cup, a cup, a cup", "A table with a cup."),
        ("A dog.\nUser: And now?\nAssistant: A cat.", "A dog."),
        ('A sign that says "Sorry. We are closed."', 'A sign that says "Sorry. We are closed."'),
        ("A picture of health, the mural covers St. Mary's wall.", None),
        ('A bear says "Get well.".', 'A bear says "Get well."'),
        ("iPhone on a desk.", "iPhone on a desk."),
        ("The picture frame is on a shelf.", "The picture frame is on a shelf."),
        ("一只狗在草地上。它很开心", "一只狗在草地上。它很开心。"),
    ],
)
def test_an_answer_becomes_a_caption(answer, caption):
    assert finished(answer) == caption if caption else finished(answer, "short").endswith("Mary's wall.")


def test_a_cut_off_sentence_goes_or_ends_with_a_whole_phrase():
    assert finished("A dog lies on a sofa. Behind it is a", is_cut=True) == "A dog lies on a sofa."
    assert finished("A dog lies on a sofa next to a large bro", is_cut=True) == "A dog lies on a sofa."
    assert finished("dog, sofa, indoors, dog, brown f", "List tags.", is_cut=True) == "dog, sofa, indoors"


def test_presets_keep_to_their_length():
    answer = "Sure! A dog lies on a sofa. " + "".join(
        f"Lamp {at} stands behind {'a very ' * 2}old sofa. " for at in "ab"
    )
    assert finished(answer, "short") == "A dog lies on a sofa."
    assert finished(f"A dog. It is {', '.join(f'kind{at}' for at in range(60))}.", "alt") == "A dog."
    short = prompt_for(Settings())
    assert [has_enough(text, short) for text in ("Sure! A dog", "A dog at St. Mary", "A dog. It")] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    "answer",
    [
        "I'm sorry, I can't help with that.",
        "As an AI, I don't see.",
        "Please provide an image.",
        "",
        "...",
        "<think>Hm",
    ],
)
def test_a_refusal_is_no_caption(answer):
    with pytest.raises(NoCaptionError):
        finished(answer)


@pytest.mark.parametrize("answer", ["Ein Hund in einem Park.", "Een hond is in het park.", 'Schild "The end is near".'])
def test_only_english_is_taken_for_english(answer):
    assert finished(answer, language="de") == answer
    with pytest.raises(NoCaptionError, match="in English"):
        finished("A dog in a park.", language="de")


@pytest.mark.parametrize(
    ("draft", "limit", "caption"),
    [
        ("A dog sitting on top of a table.", 22, "A dog."),
        ("A woman holding an umbrella.", 15, "A woman."),
        ("A snow covered mountain under a blue sky.", 15, "A mountain."),
        ("A dog on a sofa. It is brown and sleeps.", 30, "A dog on a sofa."),
        ("A black and white cat, asleep on a chair.", 25, "A black and white cat."),
        ('A sign that says "Keep out of the yard" on a gate.', 42, 'A sign that says "Keep out of the yard".'),
        ('A sign that says "Keep out of the yard" on a gate.', 30, "A sign."),
    ],
)
def test_a_limit_leaves_a_whole_phrase(draft, limit, caption):
    assert within_limits(draft, Settings(max_characters=limit)) == caption


@pytest.mark.parametrize(
    ("draft", "word", "caption"),
    [
        ("A dog on a sofa.", "dog", "An animal on a sofa."),
        ("Two dogs play. The dog's ball is red.", "Dog", "Two animals play. The animal's ball is red."),
        ("A black and white cat.", "black", "A white cat."),
        ("A big orange cat.", "big", "An orange cat."),
        ("A woman sitting on a bench.", "sitting", "A woman on a bench."),
        ("A man with a dog bowl.", "dog", "A man with a bowl."),
        ('A gate with a sign that says "Mind the dog".', "dog", "A gate with a sign."),
        ("A dogwood tree.", "dog", "A dogwood tree."),
    ],
)
def test_a_banned_word_gives_way_to_a_true_one(draft, word, caption):
    assert within_limits(draft, Settings(banned_words=(word,))) == caption


WORDS = 'a the two dog dogs hot brown and with on top of sitting , . " grass snow covered The image shows'.split()  # noqa: SIM905


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(WORDS), max_size=14), st.sampled_from(WORDS[3:12]), st.integers(10, 40), st.booleans())
def test_the_limits_hold_for_any_answer(words, banned, limit, is_cut):
    try:
        draft = finished(" ".join(words), is_cut=is_cut)
    except NoCaptionError:
        draft = " ".join(words)
    caption = within_limits(draft, Settings(banned_words=(banned,), max_characters=limit))
    assert len(caption) <= limit
    assert not has_banned(caption, [banned])


def test_an_answer_that_only_repeats_the_keywords_is_asked_for_again_without_them():
    class Parrot(PromptedWriter):
        def ask(self, readings, settings):
            return [[Draft(answers[each.image] if each.keywords else "Asked again.")] for each in readings]

    answers = [" Flower, plant, and garden.", "A flower and a plant in a garden."]
    readings = [Reading(at, None, None, None, None, dict.fromkeys(("flower", "plant", "garden"), 0.9)) for at in (0, 1)]
    assert [own[0].text for own in Parrot().write(readings, Settings())] == ["Asked again.", answers[1]]
    assert next(Parrot().write(readings, Settings(prompt="List its tags.")))[0].text == answers[0]
