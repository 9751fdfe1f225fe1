"""Importing this registers the package's own formats, so that they are asked before a user's."""

from . import arrow, coco, delimited, json_tables, takeout, webdataset, xlsx  # noqa: F401 (each registers its formats)
from .files import AnnotationFile, register_format
from .records import Record

__all__ = ["AnnotationFile", "Record", "register_format"]
