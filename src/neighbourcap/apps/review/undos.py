"""The way back from each change of this run. It never takes a later change with it."""

from collections.abc import Callable
from typing import Any

from ...errors import SettingError
from ...storage import unique_name

Answer = dict[str, Any]
_MOST = 10_000


class BehindError(SettingError):
    """The request rests on something that another tab or program has changed since."""

    def __init__(self, message: str, version: str | None = None) -> None:
        super().__init__(message)
        self.version = version  # the photo's, by now


class Undos:
    def __init__(self) -> None:
        self._undos: dict[str, Callable[[], str]] = {}

    def offer(self, message: str, undo: Callable[[], str]) -> Answer:
        """`undo` returns a note for the page."""
        self._undos[token := unique_name()] = undo
        if len(self._undos) > _MOST:
            del self._undos[next(iter(self._undos))]
        return {"message": message, "undo": token}

    def take(self, token: str) -> Answer:
        if token not in self._undos:
            raise BehindError("That was before the last start. Undo it under “Done” or “Names and corrections”.")
        note = self._undos[token]()
        del self._undos[token]
        return {"message": f"Undone.{note}"}
