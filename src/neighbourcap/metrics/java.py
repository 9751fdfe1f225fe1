"""Running the Java programs that pycocoevalcap ships."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import pycocoevalcap

from .measurement import MetricUnavailableError

JARS = Path(next(iter(pycocoevalcap.__path__)))
# Otherwise Java reads text in the system's encoding, and writes 0,5 for 0.5 in much of the world.
_NEUTRAL_LOCALE = (
    "-Dfile.encoding=UTF-8",
    "-Duser.language=en",
    "-Duser.country=US",
    "-Duser.language.format=en",
    "-Duser.country.format=US",
)


def find_java(home_variables: Sequence[str] = ("JAVA_HOME",)) -> str | None:
    """The Java of the first of these environment variables that leads to one, or else the one on PATH."""
    for variable in home_variables:
        if (home := os.environ.get(variable)) and (java := shutil.which("java", path=Path(home) / "bin")):
            return java
    return shutil.which("java")


def run_java(java: str, arguments: Sequence[str | Path], *, timeout: float, text: str = "") -> str:
    """Give a program all of its input at once, and return what it printed. No pipe can fill up and block it."""
    command = [java, *_NEUTRAL_LOCALE, *map(str, arguments)]
    try:
        done = subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", errors="replace", timeout=timeout
        )
    except subprocess.TimeoutExpired as error:
        raise MetricUnavailableError(
            f"Java gave no answer in {timeout:.0f} s and was stopped. Try again with more free memory and CPU."
        ) from error
    except OSError as error:
        raise MetricUnavailableError(f"Couldn't start {java}: {error.strerror}. Reinstall Java.") from error
    if done.returncode:
        # The lines of a stack trace are indented, and its cause isn't.
        said = [line for line in (done.stderr or done.stdout).splitlines() if line[:1].strip()]
        raise MetricUnavailableError(
            f"Java ended with status {done.returncode} ({' '.join(said[-2:])[:300] or 'no message'}). "
            f"Check that `{java} -version` works and that enough memory is free."
        )
    return done.stdout or done.stderr


def java_version(java: str) -> int:
    """The major version: 8 for "1.8.0_392", 17 for "17.0.15"."""
    found = re.search(r'version "(?:1\.)?(\d+)', run_java(java, ["-version"], timeout=60))
    if not found:
        raise MetricUnavailableError(f"`{java} -version` names no version. Reinstall Java.")
    return int(found[1])
