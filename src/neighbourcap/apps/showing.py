"""Photos, file names and messages in a form that any browser shows."""

import io
import os
from pathlib import Path

from PIL import Image


def small_jpeg(image: Image.Image, side: int) -> bytes:
    small, content = image.copy(), io.BytesIO()
    small.thumbnail((side, side))
    small.info.clear()  # comments and positions stay out of a page that may be passed on
    small.save(content, "JPEG", quality=85)
    return content.getvalue()


def printable(name: object) -> str:
    """A file's name needn't be valid text."""
    return str(name).encode(errors="replace").decode()


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def message_about(error: Exception, upload: Path) -> str:
    """An upload lies in a temporary folder, which means nothing to the person who sent it."""
    return printable(str(error).replace(f"{upload.parent}{os.sep}", ""))
