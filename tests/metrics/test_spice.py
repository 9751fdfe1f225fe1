"""The wiring only: a stand-in takes the place of Java, so the SPICE jar itself doesn't run here."""

import zipfile

import pytest

from neighbourcap.metrics.scores import score_captions

PREDICTIONS, REFERENCES = {"a": "A dog.", "b": "", "c": "one small cat"}, {image: ["a pet"] for image in "abc"}
TENTH_PER_WORD = """
assert "stanford-corenlp-3.6.0-models.jar" in sys.argv[sys.argv.index("-cp") + 1]
out = sys.argv.index("-out")
rows = [
    {"image_id": row["image_id"], "scores": {"All": {"f": len(row["test"].split()) / 10 or None}}}
    for row in json.load(open(sys.argv[out - 1]))
]
open(sys.argv[out + 1], "w").write(json.dumps(rows[::-1]))
"""


@pytest.fixture
def spice_dir(tmp_path):
    for name in ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar"):
        zipfile.ZipFile(tmp_path / name, "w").close()
    return tmp_path


def test_scores_return_to_their_images(fake_java, spice_dir):
    fake_java(TENTH_PER_WORD, version="1.8.0_392")
    report = score_captions(PREDICTIONS, REFERENCES, metrics=["spice"], spice_dir=spice_dir, per_image=True)
    assert [scores["spice"] for scores in report["per_image"].values()] == pytest.approx([20, 0, 30])
    assert report["spice"] == pytest.approx(50 / 3)


def test_jars_and_java_are_both_checked_beforehand(fake_java, spice_dir):
    fake_java(TENTH_PER_WORD, version="17.0.1")
    (spice_dir / "stanford-corenlp-3.6.0-models.jar").write_text("cut off")
    reason = score_captions(PREDICTIONS, REFERENCES, metrics=["spice"], spice_dir=spice_dir)["unavailable"]["spice"]
    assert "needs stanford-corenlp-3.6.0-models.jar (missing or damaged" in reason
    assert "(found 17): install Java 8" in reason


def test_a_run_without_results_is_named(fake_java, spice_dir):
    fake_java("pass", version="1.8.0_392")
    report = score_captions(PREDICTIONS, REFERENCES, metrics=["spice"], spice_dir=spice_dir)
    assert "no readable scores" in report["unavailable"]["spice"]
