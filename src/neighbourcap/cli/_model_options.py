"""The flags that choose a model and its decoding, which `caption` and `evaluate` share."""

import argparse
from typing import TYPE_CHECKING, Any

from ..errors import unknown_choice

if TYPE_CHECKING:
    import torch

    from ..captioning.pipeline import CaptionPipeline

_LOADING = ("revision", "memory", "backbone_precision", "add_keywords", "device")
_OF_OTHER_MODELS = ("model_name", "careful_model", "prompt", "language", "tiles", "timeout", "trust_remote_code")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} isn't a whole number of at least 1.")
    return int(text)


def _flag(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false.")
    return text.lower() == "true"


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _precision(text: str) -> str:
    from ..photos.feature_spec import PRECISIONS

    if text not in PRECISIONS:
        raise argparse.ArgumentTypeError(str(unknown_choice("precision", text, PRECISIONS)))
    return text


def _device(text: str) -> "torch.device":
    import torch

    try:
        torch.empty(0, device=text)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise argparse.ArgumentTypeError(f"{text!r} can't be used: {str(error).splitlines()[0]}") from error
    return torch.device(text)  # without an index, "cuda" is each process's own GPU


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument
    add(
        "--model",
        action="append",
        metavar="M",
        help="a folder, Hub id or server's address, of any vision-language model too (default: starter); "
        "repeat for an ensemble",
    )
    add("--revision", help="the model's branch, tag or commit on the Hub")
    add("--memory", metavar="DIR", help="use this memory in place of the model's")
    add("--num_beams", type=_positive, metavar="N", help="default: the model's, 3; with consensus, 10")
    add("--plain", action="store_true", help="plain beam search, as in the papers: turns off the next four")
    add("--word_check", type=_flag, nargs="?", const=True, metavar="BOOL", help="check each word against the photo")
    add("--neighbour_words", type=_flag, nargs="?", const=True, metavar="BOOL", help="use the neighbours' own words")
    add("--consensus", type=_flag, nargs="?", const=True, metavar="BOOL", help="let the neighbours choose the beam")
    add("--repeated_word_penalty", type=float, metavar="X", help="how hard a repeated word is held back")
    add("--banned_words", type=_words, metavar="A,B", help="words or phrases that no caption may hold")
    add("--use_names", type=_flag, nargs="?", const=True, metavar="BOOL", help="false: no taught or tagged names")
    add("--max_characters", type=_positive, metavar="N", help="the longest caption")
    add("--length_penalty", type=float, metavar="X", help="larger values favour longer captions among the beams")
    add("--attributes", type=_words, metavar="A,B", help="steer an attribute-driven model towards these words")
    add("--banned_attributes", type=_words, metavar="A,B", help="attributes that it may not predict")
    add("--add_keywords", type=_words, metavar="A,B", help="further things that it may find and name")
    add("--steering_strength", type=float, metavar="X", help="how hard those two push their words; default: 5")
    add(
        "--backbone_precision",
        type=_precision,
        metavar="NAME",
        help="float32, int8, or auto for the faster one; default: the model's",
    )
    add("--batch_size", type=_positive, default=16, metavar="N")
    add("--device", type=_device, help="default: a GPU if there is one")
    add = parser.add_argument_group("vision-language models").add_argument
    add("--prompt", metavar="TEXT", help="short (default), alt, long, training, or your own words")
    add("--language", metavar="CODE", help="the captions' language, such as de or pt-BR")
    add("--careful_model", metavar="M", help="takes the photos that the starter doubts, and those that hold text")
    add("--model_name", metavar="NAME", help="which of a server's models; its key is the variable OPENAI_API_KEY")
    add("--timeout", type=_positive, metavar="SECONDS", help="for each of a server's answers; default: 180")
    add("--tiles", type=_flag, nargs="?", const=True, metavar="BOOL", help="read small print; default on a CPU: false")
    add("--trust_remote_code", action="store_const", const=True, help="let the model run code that comes with it")


def generation_options(args: argparse.Namespace) -> dict[str, Any]:
    from ..models.families import STEERING
    from ..models.search.search import PLAIN_SEARCH, guide_options

    names = ("num_beams", "length_penalty", "use_names", *STEERING, *guide_options())
    values = {name: getattr(args, name, None) for name in names}
    given = {name: value for name, value in values.items() if value is not None}
    return (PLAIN_SEARCH if args.plain else {}) | given


def model_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `pipeline` that were given."""
    given = {name: value for name in (*_LOADING, *_OF_OTHER_MODELS) if (value := getattr(args, name)) is not None}
    return given | generation_options(args)


def load_pipeline(args: argparse.Namespace) -> "CaptionPipeline":
    from ..captioning.pipeline import pipeline

    return pipeline(args.model, batch_size=args.batch_size, **model_options(args))
