"""The package's exceptions. The command line prints each as one message, without a traceback."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class NeighbourcapError(Exception):
    """A refusal whose message names the cause."""


class SettingError(NeighbourcapError, ValueError):
    """An argument, option or recipe that can't be used."""


class DataError(NeighbourcapError, ValueError):
    """Annotations, predictions or features that can't be used."""


class ImageError(DataError):
    """One photo, or its file of regions, that can't be read."""


class StorageError(NeighbourcapError, OSError):
    """A model, memory, cache or checkpoint that can't be read or written."""


class TrainingError(NeighbourcapError, RuntimeError):
    """A run that can't start or go on."""


class ServerError(NeighbourcapError, OSError):
    """A model's server that can't be reached, or that refuses every photo."""


class MissingExtraError(NeighbourcapError, ImportError):
    """An optional dependency that isn't installed."""


def unknown_choice(kind: str, name: object, choices: Iterable[str]) -> SettingError:
    """The error for a name that isn't one of `choices`, with the nearest one or a short list of them."""
    known = sorted(choices)
    message = f"Unknown {kind} {name!r}."
    if nearest := difflib.get_close_matches(str(name), known, n=1):
        message += f" Did you mean {nearest[0]!r}?"
    if len(known) <= 20:
        message += f" Choose from: {', '.join(known)}."
    return SettingError(message)


def import_extra(module: str, *, package: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(f"{purpose} needs {package}. Install it with: pip install {package}") from error
