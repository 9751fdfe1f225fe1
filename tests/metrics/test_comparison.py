import itertools

import numpy as np
import pytest

from neighbourcap.errors import DataError
from neighbourcap.metrics.measurement import Measurement
from neighbourcap.metrics.resampling import paired_p_value
from neighbourcap.metrics.scores import compare_captions

METRICS = ["bleu_4", "cider"]


def test_a_better_system_is_significantly_better(make_captions):
    (good, references), (bad, _) = make_captions(noise=0.1), make_captions(noise=0.6)
    report = compare_captions(good, bad, references, metrics=METRICS, per_image=True)
    for result in map(report.get, METRICS):
        assert result["difference"] == pytest.approx(result["score"] - result["baseline"])
        assert 0 < result["interval"][0] < result["difference"] < result["interval"][1]
        assert result["p_value"] < 0.01
    differences = [scores["cider"] for scores in report["per_image"].values()]
    assert np.mean(differences) == pytest.approx(report["cider"]["difference"])


def test_a_system_equals_itself_in_any_order(make_captions):
    predictions, references = make_captions()
    report = compare_captions(predictions, dict(reversed(predictions.items())), references, metrics=METRICS)
    for result in map(report.get, METRICS):
        assert (result["difference"], result["interval"], result["p_value"]) == (0, [0, 0], 1)


def test_the_p_value_approaches_that_of_trying_every_swap():
    first, second = np.random.default_rng(3).random((2, 10))
    gaps = np.abs(np.array(list(itertools.product([1, -1], repeat=10))) @ (first - second))
    estimate = paired_p_value(Measurement.mean_of(first), Measurement.mean_of(second), 20_000)
    assert estimate == pytest.approx(np.mean(gaps >= gaps[0] - 1e-12), abs=0.015)


def test_different_images_are_refused(make_captions):
    predictions, references = make_captions()
    with pytest.raises(DataError, match="Only one has '000'"):
        compare_captions(predictions, dict(list(predictions.items())[1:]), references, metrics=METRICS)
