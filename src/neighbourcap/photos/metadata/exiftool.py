"""ExifTool, kept running: it takes far longer to start than to read a file."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any, cast

from ...errors import MissingExtraError, StorageError

Tags = dict[str, list[str]]  # by `group:name`; bytes that aren't UTF-8 are escaped as in a file's name
_READING = ("-json", "-G3:1:4", "-duplicates", "-n", "--composite", "-charset", "iptc=utf8")  # IPTC stays undecoded
_BASE64 = r"base64:[\w+/]+=*"
# ExifTool waits for ever at the end of its input. This tells it to stop, even when we are killed.
_RELAY = r"""
import sys
for line in sys.stdin.buffer:
    sys.stdout.buffer.write(line)
    if line == b"-execute1\n":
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

    def tags(self, arguments: Iterable[str], *files: Path) -> list[Tags]:
        """Raises `ValueError` if it can read none of the files."""
        printed = self.run([*_READING, *arguments, *(str(file.absolute()) for file in files)])
        # It leaves the quotes off whatever looks like a number.
        decoder, found = json.JSONDecoder(parse_int=str, parse_float=str, strict=False), []
        for start in re.finditer(r"^\[?(?=\{\r?$)", printed, re.MULTILINE):
            tags, _ = decoder.raw_decode(printed, start.end())
            found.append({name: _values(value) for name, value in tags.items()})
        if not found:
            raise ValueError(f"ExifTool can't read it ({printed.strip().partition(' - ')[0]})")
        return found

    @cached_property
    def version(self) -> float:
        return float(self.run(["-ver"]).split()[0])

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
            [program, "-config", "", "-stay_open", "True", "-@", "-"],  # a user's own settings could change any write
            stdin=self._relay.stdout,
            stdout=pipe,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            restore_signals=False,
            umask=0o077 if os.name == "posix" else -1,  # for its own copy of a photo
        )
        cast(IO[bytes], self._relay.stdout).close()
        self._commands, self._answers = cast(IO[bytes], self._relay.stdin), cast(IO[bytes], self._tool.stdout)

    def run(self, arguments: Iterable[str]) -> str:
        names = ["-charset", "filename=utf8"] if os.name == "nt" else []
        with suppress(BrokenPipeError):
            self._commands.write(b"".join(map(_line, [*names, *arguments, "-execute1"])))
            self._commands.flush()
        printed = bytearray()
        for line in self._answers:
            printed += line
            if line.rstrip().endswith(b"{ready1}"):  # without a number, `-quiet` would leave this out
                return printed.decode(errors="replace").rpartition("{ready")[0]
        raise StorageError(f"ExifTool has stopped. {printed.decode(errors='replace')[-300:]}".strip())

    def close(self) -> None:
        with suppress(OSError):
            self._commands.close()
        self._answers.close()
        self._tool.wait()
        self._relay.wait()


def _values(value: Any) -> list[str]:
    texts = map(str, value if isinstance(value, list) else [value])
    return [
        base64.b64decode(text[7:]).decode(errors="surrogateescape") if re.fullmatch(_BASE64, text) else text
        for text in texts
    ]


def _line(argument: str) -> bytes:
    """An argument takes one line, also where it is a file's name with line breaks."""
    is_path = os.path.isabs(argument)  # noqa: PTH117
    line = os.fsencode(argument) if is_path else argument.encode(errors="surrogateescape")
    if b"\n" in line or b"\r" in line:
        line = b"#[CSTR]" + line.replace(b"\\", rb"\\").replace(b"\n", rb"\n").replace(b"\r", rb"\r")
    return line + b"\n"
