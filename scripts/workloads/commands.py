"""Whole commands, from their start to their exit, against an import or a listing that they can't do without."""

import compileall
import io
import os
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

from PIL import Image

import neighbourcap

from .updown import Work

LIBRARIES = (
    "import torch, transformers; from transformers import AutoModel, AutoProcessor, GenerationMixin, PreTrainedModel"
)
_ALBUM, _PICTURES = 1000, 64


def command(*words: object, cache: Path | None = None) -> None:
    environment = os.environ | ({"NEIGHBOURCAP_CACHE": str(cache)} if cache else {})
    done = subprocess.run([sys.executable, *map(str, words)], env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)


def write_library(photos: list[Path], size: int, folder: Path) -> None:
    """Tiny copies of a few pictures, so that the backbone reads only those. Each has a person's caption beside it."""
    pictures = []
    for photo in photos[:_PICTURES]:
        Image.open(photo).resize((48, 36)).save(stream := io.BytesIO(), "JPEG")
        pictures.append(stream.getvalue())
    for number in range(size):
        file = folder / f"album-{number // _ALBUM}" / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pictures[number % len(pictures)])
        file.with_suffix(".txt").write_text("A caption that somebody typed.")


def contenders(photos: list[Path], size: int, kept: Path, scratch: Path) -> dict[str, Work]:
    """The library is made once, in `kept`. The round that warms up gives each command its first run."""
    library, cache, ours = kept / f"library-{size}", kept / "cache", ("-m", "neighbourcap")
    if not library.exists():
        write_library(photos, size, partial := kept / "partial")
        partial.rename(library)
    compileall.compile_dir(neighbourcap.__path__[0], quiet=1)  # as pip has done for the libraries
    numbers = count()
    return {
        "import": lambda: command("-c", LIBRARIES),
        "one_photo": lambda: command(*ours, "caption", photos[0], cache=Path(tempfile.mkdtemp(dir=scratch))),
        "search": lambda: command(*ours, "search", f"{next(numbers) + 2} dogs on a beach", library, cache=cache),
        "find": lambda: subprocess.run(["find", library, "-printf", "%s %T@\n"], stdout=subprocess.DEVNULL, check=True),
        "caption_again": lambda: command(*ours, "caption", library, "--sidecar", "txt", cache=cache),
    }
