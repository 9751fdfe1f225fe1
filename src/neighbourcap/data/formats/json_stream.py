"""Large JSON documents, whose lists are read from the file an item at a time."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO

import ijson

MAX_JSON_DEPTH = 100
PIECE_CHARACTERS = 2**16
_HALF_OF_A_PAIR = re.compile(r"\\u[dD][89abAB]..(?!\\u[dD][c-fC-F]).{4}", re.DOTALL)
_MOST_PARTS = 100  # an object with more keys is a table itself
Opener = Callable[[], TextIO]


@dataclass
class StreamedList:
    """Each loop over it reads the file again."""

    open_text: Opener
    prefix: str

    def __iter__(self) -> Iterator[Any]:
        return _values(self.open_text, self.prefix)


def outline(open_text: Opener) -> StreamedList | dict[str, Any] | None:
    """The document, with a `StreamedList` for itself or for each of its parts that is a list.

    None if only a parse of the whole can read it as Python does (a NaN, a tab in a text), or say what is wrong with it.
    """
    try:
        events = ijson.basic_parse(ijson.from_iter(_pieces(open_text)), use_float=True)
        is_list, parts = next(events)[0] == "start_array", dict[str, Any]()
        keys: list[set[str]] = [set()]  # of each open object or list
        for event, value in events:
            if event == "map_key":
                if value in keys[-1]:
                    return None
                keys[-1].add(key := value)
            elif len(keys) == 1 and not is_list and event != "end_map":
                if "." in key or not key or len(parts) == _MOST_PARTS:  # ijson's prefixes are joined with dots
                    return None
                parts[key] = StreamedList(open_text, f"{key}.item") if event == "start_array" else value
                if event == "start_map":
                    parts[key] = next(_values(open_text, key))
            if event == "start_map" or event == "start_array":
                keys.append(set())
                if len(keys) > MAX_JSON_DEPTH:
                    return None
            elif event == "end_map" or event == "end_array":
                keys.pop()
    except (ijson.JSONError, UnicodeError):
        return None
    return StreamedList(open_text, "item") if is_list else parts


def _values(open_text: Opener, prefix: str) -> Iterator[Any]:
    return ijson.items(ijson.from_iter(_pieces(open_text)), prefix, use_float=True)


def _pieces(open_text: Opener) -> Iterator[bytes]:
    with open_text() as stream:
        before = ""
        while piece := stream.read(PIECE_CHARACTERS):
            # ijson would silently make another character of it.
            if _HALF_OF_A_PAIR.search(before := before[-10:] + piece):
                raise UnicodeError
            yield piece.encode()
        if _HALF_OF_A_PAIR.search(before[-10:] + "    "):
            raise UnicodeError
