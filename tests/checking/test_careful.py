import pytest

from neighbourcap.captioning.writers.careful import _checked


@pytest.mark.parametrize(
    ("large", "quick", "kept"),
    [
        ("A puppy is perched on a sofa.", "A cat.", "A puppy is perched on a sofa."),
        ("A puppy on a sofa next to a printer.", "A cat.", "A puppy on a sofa."),
        ("A giraffe on a sofa.", "A dog.", ""),
        ("A puppy with a giraffe.", "A dog on a sofa.", ""),
        ("A giraffe on a sofa.", "A cat.", "A giraffe on a sofa."),
    ],
)
def test_a_careful_models_draft_ends_before_a_doubtful_noun(seeing, large, quick, kept):
    assert _checked(large, quick, seeing({"puppy": 0.9, "dog": 0.9, "sofa": 0.8})) == kept
