"""The `neighbourcap` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence
from itertools import takewhile

from ..errors import NeighbourcapError, unknown_choice

COMMANDS = {
    "caption": "caption photos",
    "undo": "give back what the photos had before they were captioned",
    "search": "find photos by words, by a taught name or by a photo",
    "explain": "write a page that shows the evidence for captions",
    "demo": "review, correct and teach in the browser",
    "serve": "answer Ollama's and OpenAI's requests for a caption",
    "memory": "build, edit, describe or export a memory",
    "names": "teach, list or remove the names of pets, things and places",
    "train": "train a model, or fine-tune one",
    "evaluate": "score a model on a data set",
    "publish": "upload a model and its card to the Hub",
    "score": "score a file of predictions",
    "inspect": "show what a data set holds and what is wrong with it",
    "neighbours": "show whether similar photos will help on a data set",
    "cache": "show or prune the feature cache",
}
REFUSED = 2
INTERRUPTED = 130


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="neighbourcap", description="Caption photos with a memory of similar ones.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    words = [_with_underscores(word) for word in argv]
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False)
        if argv[:1] == [name]:
            module = importlib.import_module(f"{__package__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run, parser=command)
            _check_flags(command, words[1:])
    return parser.parse_args(words)


def _check_flags(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Before any value is read, since checking one such as --device takes torch."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):  # such as `memory add`
            if words and words[0] in action.choices:
                _check_flags(action.choices[words[0]], words[1:])
            return
    known = [flag for action in parser._actions for flag in action.option_strings]
    # As for argparse, a word with a space is a value, and so is everything after a bare --.
    for word in takewhile(lambda word: word != "--", [] if {"-h", "--help"} & {*words} else words):
        if word.startswith("--") and " " not in word and (flag := word.partition("=")[0]) not in known:
            raise unknown_choice("flag", flag, known)


def _with_underscores(word: str) -> str:
    if not word.startswith("--"):
        return word
    flag, equals, value = word[2:].partition("=")
    return f"--{flag.replace('-', '_')}{equals}{value}"


def _leave_ascii() -> None:
    """Cron and containers may have an ASCII locale, and yet UTF-8 names. Python can switch only at its start."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and stream.encoding == "ascii":
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _leave_ascii()
    logger = logging.getLogger("neighbourcap")
    handler = logging.StreamHandler(sys.stderr)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    try:
        args = _parse(list(sys.argv[1:] if argv is None else argv))
        return args.run(args)
    except BrokenPipeError:
        # The reader (`| head`) has left; without this, Python complains again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (NeighbourcapError, OSError) as error:
        print(f"neighbourcap: {error}", file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt as interrupt:
        print(f"neighbourcap: {str(interrupt) or 'Interrupted.'}", file=sys.stderr)
        return INTERRUPTED
    finally:
        logger.removeHandler(handler)
