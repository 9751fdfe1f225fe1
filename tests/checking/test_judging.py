import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neighbourcap.captioning.evidence import describe_truth
from neighbourcap.checking.keywords import keywords_of
from neighbourcap.checking.word_check import stored_check


def test_compounds_plurals_and_synonyms_are_one_claim_each():
    lexicon = stored_check().lexicon
    claims = lexicon.claims("A close-up of a couple of Hot Dogs next to the sofas, by Zorblax.")
    assert [claim.text for claim in claims] == ["couple", "hot dogs", "sofas", "zorblax"]
    assert [claim.row for claim in claims] == [*map(lexicon.rows.get, ("two", "hot dog", "couch")), None]


def test_a_colour_is_judged_on_its_own_thing(seeing):
    sight = seeing({"cat": 0.9, "couch": 0.9, "red": 0.9, "black": 0.9}, colours={"cat": "black", "couch": "red"})
    right, swapped = (
        describe_truth(sight, f"A {a} cat on a {b} sofa.") for a, b in (["black", "red"], ("red", "black"))
    )
    assert right["confidence"] == pytest.approx(0.9**2 * 0.95**2)
    assert (swapped["chances"]["red"], swapped["chances"]["black"]) == pytest.approx((0.05, 0.05))


def test_an_unknown_word_is_reported_and_not_guessed(seeing):
    found = describe_truth(seeing({"dog": 0.8}), "Zorblax the dog")
    assert found == {"chances": {"zorblax": None, "dog": pytest.approx(0.8)}, "confidence": pytest.approx(0.8)}


def test_keywords_are_those_that_pass_with_the_precise_subject_first(seeing):
    sight = seeing({"heron": 0.9, "lake": 0.8, "egret": 0.4})
    assert list(keywords_of(sight, {}, lambda word: word in {"lake", "bird", "egret", "heron"})) == [
        "heron",
        "bird",
        "lake",
    ]
    assert list(keywords_of(sight, {"zorblax": 0.6, "qwop": 0.1, "egret": 0.6}, lambda _: False)) == ["zorblax"]
    assert keywords_of(seeing({"night": 0.9}, blank="A black picture."), {}, lambda _: True) == {}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(["hot", "dog", "A", "İ", "ß", " ", "-", "'s", "犬", "\n", "close-up"]) | st.text(max_size=3)
    )
)
def test_in_any_text_the_claims_are_spans_in_order(parts):
    text, end = " ".join(parts), 0
    for claim in stored_check().lexicon.claims(text):
        assert end <= claim.start < claim.end <= len(text)
        assert claim.text.split()[0] in text[claim.start : claim.end].lower()
        end = claim.end
