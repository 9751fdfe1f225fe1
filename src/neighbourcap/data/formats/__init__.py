"""Reading captioned images. A format turns a file into records, and `reading.py` tells the rest of the way."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .built_in import AnnotationFile, Record, register_format

__all__ = ["AnnotationFile", "Record", "register_format"]


def __getattr__(name: str) -> Any:
    """On first use, so that the command line gets `options.py` without waiting for pyarrow."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".built_in", __name__), name)
