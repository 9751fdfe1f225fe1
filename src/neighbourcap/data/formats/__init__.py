"""Annotation formats, a module each. `register_format` adds one, also from outside the package."""

from ..annotations.files import AnnotationFile
from ..annotations.records import Record
from . import coco, delimited, flickr, json_rows, karpathy, parquet, xlsx  # noqa: F401
from .base import register_format

__all__ = ["AnnotationFile", "Record", "register_format"]
