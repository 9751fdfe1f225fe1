"""Getting to the first photo sooner."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def making_many_objects() -> Iterator[None]:
    """Python would search them for garbage again and again, which can take longer than making them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def importing_libraries() -> Iterator[None]:
    """For a command. Their objects stay to its end, so they are left out of all later searches for garbage too."""
    is_first = "torch" not in sys.modules
    with making_many_objects():
        yield
        if is_first:
            gc.freeze()
