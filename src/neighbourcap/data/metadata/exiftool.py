"""ExifTool, kept running: it takes far longer to start than to read a file."""

import os
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from ...errors import MissingExtraError, StorageError

_CONFIG = Path(__file__).with_name("exiftool.config")
# ExifTool waits for ever at the end of its input. This tells it to stop, even when we are killed.
_RELAY = r"""
import sys
for line in sys.stdin.buffer:
    sys.stdout.buffer.write(line)
    if line == b"-execute\n":
        sys.stdout.buffer.flush()
sys.stdout.buffer.write(b"\n-stay_open\nFalse\n")
"""


class ExifTool:
    """Each thread that calls it at the same time gets a process of its own."""

    def __init__(self, purpose: str) -> None:
        if (program := shutil.which("exiftool")) is None:
            raise MissingExtraError(
                f"{purpose} needs the program ExifTool. Install it with `apt install libimage-exiftool-perl`, "
                "`brew install exiftool` or `winget install OliverBetz.ExifTool`, or from https://exiftool.org."
            )
        self._program = program
        self._idle: deque[_Process] = deque()

    def run(self, arguments: Iterable[str]) -> str:
        """What one command printed, with its errors."""
        try:
            process = self._idle.pop()
        except IndexError:
            process = _Process(self._program)
        try:
            printed = process.run(arguments)
        except BaseException:
            process.close()
            raise
        self._idle.append(process)
        return printed

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


class _Process:
    def __init__(self, program: str) -> None:
        pipe = subprocess.PIPE
        # Sessions of their own, so that Ctrl-C reaches only us. A write past a limit then fails, and doesn't kill.
        self._relay = subprocess.Popen(
            [sys.executable, "-ISc", _RELAY], stdin=pipe, stdout=pipe, start_new_session=True
        )
        self._tool = subprocess.Popen(
            [program, "-config", _CONFIG, "-stay_open", "True", "-@", "-"],
            stdin=self._relay.stdout,
            stdout=pipe,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            restore_signals=False,
        )
        cast(IO[bytes], self._relay.stdout).close()
        self._commands, self._answers = cast(IO[bytes], self._relay.stdin), cast(IO[bytes], self._tool.stdout)

    def run(self, arguments: Iterable[str]) -> str:
        names = ["-charset", "filename=utf8"] if os.name == "nt" else []
        with suppress(BrokenPipeError):
            self._commands.write(b"".join(map(_line, [*names, *arguments, "-execute"])))
            self._commands.flush()
        printed = b""
        for line in self._answers:
            if line.rstrip() == b"{ready}":
                return printed.decode(errors="replace")
            printed += line
        raise StorageError(f"ExifTool has stopped. {printed.decode(errors='replace')[-300:]}".strip())

    def close(self) -> None:
        with suppress(OSError):
            self._commands.close()
        self._answers.close()
        self._tool.wait()
        self._relay.wait()


def _line(argument: str) -> bytes:
    """An argument takes one line, also where it is a file's name with line breaks."""
    line = os.fsencode(argument) if os.path.isabs(argument) else argument.encode(errors="replace")  # noqa: PTH117
    if b"\n" in line or b"\r" in line:
        line = b"#[CSTR]" + line.replace(b"\\", rb"\\").replace(b"\n", rb"\n").replace(b"\r", rb"\r")
    return line + b"\n"
