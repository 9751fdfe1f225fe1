"""Printing users' text, whatever it holds and whichever encoding standard output has."""

import json
import sys
from collections.abc import Iterable, Sequence

_KEEP_ON_ONE_LINE = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})


def print_rows(rows: Iterable[Sequence[str]]) -> None:
    """A line for each row, with tabs between its cells, clear of any progress bar."""
    from tqdm import tqdm

    with tqdm.external_write_mode(file=sys.stdout):
        for row in rows:
            print(_printable("\t".join(cell.translate(_KEEP_ON_ONE_LINE) for cell in row)))
        sys.stdout.flush()


def print_json(value: object) -> None:
    """Readable where the output's encoding allows that, and else with JSON's own escapes."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    print(text if _printable(text) == text else json.dumps(value, indent=2))


def _printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
