"""Importing some modules as soon as the program has imported another."""

import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def import_after(trigger: str, followers: Sequence[str]) -> None:
    """Import `followers` before the statement that imports `trigger` returns, or now if that has happened."""
    hook = _Hook(trigger, followers)
    sys.meta_path.insert(0, hook)
    with hook:
        pass


class _Hook(threading.local):
    """Counts the unfinished imports from the packages of the trigger and the followers.

    It waits for the outermost one, because the followers may need a module that is only half run until then.
    """

    def __init__(self, trigger: str, followers: Sequence[str]) -> None:
        self.trigger, self.followers, self.unfinished = trigger, followers, 0
        self.packages = tuple({name.partition(".")[0] + "." for name in (trigger, *followers)})

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if not isinstance(finder, _Hook))
        for finder in others if name.startswith(self.packages) else ():
            if spec := finder.find_spec(name, path, target):
                spec.loader = spec.loader and _CountedLoader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None

    def __enter__(self) -> None:
        self.unfinished += 1

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        try:
            if self.unfinished == 1 and failure is None and self.trigger in sys.modules:
                for name in self.followers:
                    import_module(name)
                # A new list, since another thread may be going through the old one.
                sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        finally:
            self.unfinished -= 1


class _CountedLoader:
    def __init__(self, loader: Any, hook: _Hook) -> None:
        self._loader, self._hook = loader, hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        with self._hook:
            self._loader.exec_module(module)
