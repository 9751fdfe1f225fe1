"""Reading captioned images. A format turns a file into records, and `reading.py` tells the rest of the way."""

from . import arrow, coco, delimited, json_tables, xlsx  # noqa: F401 (each registers its formats)
from .files import AnnotationFile, register_format
from .records import Record

__all__ = ["AnnotationFile", "Record", "register_format"]
