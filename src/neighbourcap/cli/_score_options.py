"""The scoring flags that `score` and `evaluate` share."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import SettingError


# Both are checked while parsing, so that a typing error doesn't wait for the captions to be generated.
def _metric_names(text: str) -> list[str]:
    from ..metrics.scores import check_metrics

    try:
        return check_metrics(text)
    except SettingError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _resamples(text: str) -> int:
    from ..metrics.scores import check_samples

    try:
        return check_samples(int(text))
    except ValueError as error:
        message = str(error) if isinstance(error, SettingError) else f"{text!r} isn't a number of resamples."
        raise argparse.ArgumentTypeError(message) from error


def add_score_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("scores")
    group.add_argument(
        "--metrics",
        type=_metric_names,
        metavar="A,B",
        help="any of bleu (or bleu_1 to bleu_4), meteor, rouge_l, cider, spice (default: all that can run)",
    )
    group.add_argument("--per_image", action="store_true", help="add the scores of every image")
    group.add_argument(
        "--bootstrap",
        type=_resamples,
        nargs="?",
        const=True,
        default=False,
        metavar="N",
        help="add 95%% intervals from N resamples of the images (1000 if N is left out)",
    )
    group.add_argument("--spice_dir", metavar="DIR", help="the folder with the CoreNLP 3.6.0 jars, which SPICE needs")


def score_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("metrics", "per_image", "bootstrap", "spice_dir")}


def report_scores(
    predictions: Mapping[str, str], references: Mapping[str, Sequence[str]], args: argparse.Namespace
) -> dict[str, Any]:
    """The scores that the flags ask for, ready for `json.dumps`. Nothing is printed."""
    from ..metrics.scores import score_captions

    return score_captions(predictions, references, **score_options(args))
