"""Reading captioned images. A format turns a file into records, and `reading.py` tells the rest of the way."""

# Each registers its formats, which are so asked before a user's.
from . import arrow, coco, delimited, json_tables, webdataset, xlsx  # noqa: F401
from .files import AnnotationFile, register_format
from .records import Record

__all__ = ["AnnotationFile", "Record", "register_format"]
