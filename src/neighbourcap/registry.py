"""Named parts (refiners, decoders, backbone families, annotation formats) that anyone can add to."""

from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Generic, TypeVar

from .errors import SettingError, unknown_choice

Part = TypeVar("Part")
Registered = TypeVar("Registered")


@cache
def _plugins() -> list[Any]:
    return list(entry_points(group="neighbourcap.plugins"))


def _import_plugins() -> None:
    for plugin in _plugins():
        plugin.load()


class Registry(Generic[Part]):
    """Parts by name. Installed packages add theirs through the `neighbourcap.plugins` entry point."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._parts: dict[str, Any] = {}

    def register(self, name: str) -> Callable[[Registered], Registered]:
        def add(part: Registered) -> Registered:
            if name in self._parts:
                raise SettingError(f"A {self.kind} called {name!r} is already registered.")
            self._parts[name] = part
            return part

        return add

    def __iter__(self) -> Iterator[str]:
        _import_plugins()
        return iter(list(self._parts))

    def __getitem__(self, name: str) -> Part:
        if name not in self._parts and name not in list(self):
            raise unknown_choice(self.kind, name, self._parts)
        return self._parts[name]
