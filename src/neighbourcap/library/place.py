"""What a file that holds one photo's caption must offer."""

from pathlib import Path
from typing import Protocol

from ..photos.metadata.texts import Texts
from .replacing import Replacement, Version


class Place(Protocol):
    """Both methods raise `ValueError` or `OSError` for a file that must be left alone."""

    @property
    def path(self) -> Path: ...

    def read(self, version: Version) -> Texts: ...

    def write(self, old: Texts, new: Texts, replacement: Replacement) -> Texts:
        """Returns what the file says afterwards, as it was read back."""
