"""Telling that a file hasn't changed, without reading it."""

import os
import time

_SECOND = 10**9


def stamp_of(status: os.stat_result) -> str:
    """ExifTool can keep a file's size and time of modification, but not its time of change."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def seconds_until_trusted(status: os.stat_result) -> float:
    """A second change within the same tick of the file system's clock would leave the stamp as it is."""
    tick = 2 * _SECOND if status.st_mtime_ns % (_SECOND // 100) == 0 else _SECOND // 100
    age = time.time_ns() - status.st_ctime_ns
    return (tick - age) / _SECOND if 0 <= age < tick else 0.0
