import evaluate
import pytest

from neighbourcap.errors import DataError
from neighbourcap.metrics.caption_metric import CaptionMetric
from neighbourcap.metrics.scores import score_captions


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate.config, "HF_METRICS_CACHE", tmp_path)


def test_batches_give_the_scores_of_the_function(make_captions):
    predictions, references = make_captions()
    captions, lists = list(predictions.values()), list(references.values())
    metric = CaptionMetric()
    metric.add_batch(predictions=captions[:-1], references=lists[:-1])
    metric.add(prediction=captions[-1], reference=lists[-1])
    assert metric.compute(metrics=["cider"]) == pytest.approx(
        score_captions(predictions, references, metrics=["cider"])
    )


def test_combines_and_takes_single_references():
    both = evaluate.combine({"a": CaptionMetric(metrics=["bleu_1"]), "b": CaptionMetric(metrics=["rouge_l"])})
    report = both.compute(predictions=["a dog", "a cat"], references=["A dog.", "a cow"])
    assert (report["bleu_1"], report["rouge_l"]) == pytest.approx((75, 75))


@pytest.mark.parametrize("references", [["a dog", ["a cow", "a cat"]], [["a cow", "a dog"], "a cat"]])
def test_single_references_mix_with_lists(references):
    report = CaptionMetric(metrics=["rouge_l"]).compute(predictions=["a dog", "a cat"], references=references)
    assert report["rouge_l"] == 100


def test_no_predictions_are_refused():
    with pytest.raises(DataError, match="no predictions"):
        CaptionMetric().compute(predictions=[], references=[])
