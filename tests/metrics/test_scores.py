import json
from pathlib import Path

import numpy as np
import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from neighbourcap.errors import DataError, SettingError
from neighbourcap.metrics.overlap import bleu
from neighbourcap.metrics.pairing import pair_up
from neighbourcap.metrics.scores import check_metrics, score_captions

SCORING = Path(__file__).parents[3] / "shared" / "data" / "scoring"
NO_JAVA = ["bleu", "rouge_l", "cider"]


def test_without_java_the_other_scores_are_pycocoevalcaps(make_captions, no_java, caplog, capsys):
    predictions, references = make_captions()
    report = score_captions({image: f"{text.capitalize()}!" for image, text in predictions.items()}, references)
    results = {image: [text] for image, text in predictions.items()}
    expected = [*Bleu().compute_score(references, results, verbose=0)[0]]
    expected += [scorer.compute_score(references, results)[0] for scorer in (Rouge(), Cider())]
    assert [report[key] / 100 for key in check_metrics(NO_JAVA)] == pytest.approx(expected)
    assert (report["images"], report["tokenizer"]) == (40, "ptb")
    assert list(report["unavailable"]) == ["meteor", "spice"]
    assert "Install a Java runtime" in caplog.text
    assert json.loads(json.dumps(report)) == report
    assert capsys.readouterr().out == ""


def test_only_the_named_metric_and_the_caption_statistics():
    predictions = {"1": "A dog.", "2": "a dog", "3": "a cat with a", "4": "a cow"}
    report = score_captions(predictions, {image: ["a dog"] for image in predictions}, metrics=["bleu_1"])
    assert report == {
        "bleu_1": pytest.approx(60),
        "images": 4,
        "tokenizer": "ptb",
        "distinct_captions": 75,
        "dangling_endings": 25,
    }


def test_metric_names():
    assert check_metrics("CIDEr, ROUGE-L") == ["rouge_l", "cider"]
    with pytest.raises(SettingError, match="Did you mean 'cider'"):
        check_metrics(["cidre"])
    with pytest.raises(SettingError, match="No metric"):
        check_metrics([])


@pytest.mark.parametrize("caption", ["a\ndog", "a\rdog", "a\u2028dog", "a ||| dog", "", "..."])
def test_an_odd_caption_moves_no_score(make_captions, caption):
    predictions, references = make_captions()
    before = score_captions(predictions, references, metrics=NO_JAVA, per_image=True)["per_image"]
    after = score_captions(predictions | {"003": caption}, references, metrics=NO_JAVA, per_image=True)["per_image"]
    assert after.pop("003") != before.pop("003")
    assert after == before


def test_odd_images_are_named(caplog):
    references = {"1": ["a dog"], "2": ["a cat"], "3": ["a cow"], "5": [" "]}
    report = score_captions({1: "a dog", 2: "", 4: "a hen", 5: "a fox"}, references, metrics=["rouge_l"])
    assert (report["images"], report["rouge_l"]) == (2, 50)
    assert report["missing_predictions"] == {"count": 1, "ids": ["3"]}
    assert report["extra_predictions"] == {"count": 2, "ids": ["4", "5"]}
    assert report["empty_predictions"] == {"count": 1, "ids": ["2"]}
    assert "no prediction, left out (1): '3'" in caplog.text


def test_cider_of_one_image_comes_with_a_note(make_captions, caplog):
    report = score_captions({"1": "a dog"}, {"1": ["a dog"]}, metrics=["cider"])
    assert report["cider"] == 0
    assert "always 0 for one image" in report["note"] in caplog.text
    assert "note" not in score_captions(*make_captions(), metrics=["cider"])


def test_text_without_spaces_is_scored_by_character():
    report = score_captions({"1": "一只猫在跑。"}, {"1": ["一只狗在跑"]}, metrics=["bleu_1", "spice"])
    assert (report["bleu_1"], report["tokenizer"]) == (pytest.approx(80), "ptb+characters")
    assert "English only" in report["unavailable"]["spice"]


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        ({}, {"1": ["a"]}, "no predictions"),
        ({"2": "a"}, {"1": ["a"]}, "predictions are for '2', and the references for '1'"),
        ({"1": None}, {"1": ["a"]}, "should be text"),
        ({"1": "a"}, {"1": "a dog"}, "list of captions"),
        ({"1": "a", 1: "b"}, {"1": ["a"]}, "repeat these image ids"),
        (["a"], [["a"]], "mapping from image ids"),
        ({"1": "a " * 20_000}, {"1": ["a"]}, "The limit is"),
    ],
)
def test_refusals(predictions, references, message):
    with pytest.raises(DataError, match=message):
        score_captions(predictions, references)


def test_the_interval_of_a_mean_is_about_two_standard_errors(make_captions):
    predictions, references = make_captions(images=200)
    report = score_captions(predictions, references, metrics=NO_JAVA, bootstrap=True, per_image=True)
    assert all(low < report[key] < high for key, (low, high) in report["intervals"].items())
    low, high = report["intervals"]["cider"]
    error = np.std([scores["cider"] for scores in report["per_image"].values()]) / np.sqrt(200)
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.1)
    reordered = score_captions(dict(reversed(predictions.items())), references, metrics=NO_JAVA, bootstrap=1000)
    assert reordered["intervals"] == report["intervals"]
    with pytest.raises(SettingError, match="at least 100"):
        score_captions(predictions, references, bootstrap=5)


def test_resampled_bleu_is_the_corpus_bleu_of_the_sample(make_captions):
    predictions, references = make_captions()
    predictions = {image: text.rsplit(" ", 2)[0] for image, text in predictions.items()}  # so that brevity counts
    subset = bleu(pair_up(dict(list(predictions.items())[:15]), references)[1])
    for key, whole in bleu(pair_up(predictions, references)[1]).items():
        assert whole.from_totals(whole.statistics[:15].sum(axis=0)[None])[0] == pytest.approx(subset[key].score)


@pytest.mark.real_data
def test_reproduces_pycocoevalcap_on_coco(java):
    predictions = {row["image_id"]: row["caption"] for row in json.loads((SCORING / "predictions.json").read_bytes())}
    references = {}
    for row in json.loads((SCORING / "references.json").read_bytes())["annotations"]:
        references.setdefault(row["image_id"], []).append(row["caption"])
    keys = check_metrics([*NO_JAVA, "meteor"])
    report = score_captions(predictions, references, metrics=keys)
    expected = [56.820, 35.764, 21.417, 12.878, 17.362, 39.879, 49.289]
    assert [report[key] for key in keys] == pytest.approx(expected, abs=0.001)
