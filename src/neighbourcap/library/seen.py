"""A set of names that spills to disk."""

import sqlite3


def encode(text: str) -> bytes:
    """UTF-8, with escapes for the bytes of a file name that isn't valid text."""
    return text.encode("utf-8", "backslashreplace")


class Seen:
    """Holds about 2 MB in memory, however many names there are. Its file goes when it is closed or killed."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE names (name BLOB PRIMARY KEY) WITHOUT ROWID")

    def add(self, name: str) -> bool:
        """Whether the name is new."""
        return self._database.execute("INSERT OR IGNORE INTO names VALUES (?)", (encode(name),)).rowcount == 1

    def __contains__(self, name: str) -> bool:
        return self._database.execute("SELECT 1 FROM names WHERE name = ?", (encode(name),)).fetchone() is not None

    def close(self) -> None:
        self._database.close()
