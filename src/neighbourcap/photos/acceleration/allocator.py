"""Keeps freed memory in the process, since a training step asks for the same large arrays again and again."""

import ctypes
import platform

from .switch import is_enabled

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's names for its settings
_KEPT_BYTES = 1 << 30


def reuse_freed_memory() -> None:
    """glibc gives large arrays back to the system, which then has to clear each page anew. It lasts for the process."""
    if is_enabled() and platform.libc_ver()[0] == "glibc":
        for setting in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, _KEPT_BYTES)
