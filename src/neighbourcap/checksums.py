"""A checksum in the header of a safetensors file.

One rename replaces both it and the tensors, and any other program that rewrites the file drops it.
"""

import json
import shutil
from pathlib import Path
from typing import Any, BinaryIO

from safetensors import safe_open

from .errors import StorageError
from .storage import atomic_path, digest_json, digest_stream, naming_damage

_LENGTH_BYTES = 8  # the file begins with the length of its header
_NOTES = "__metadata__"
_NEVER_ZERO = ("language_model.embedding.weight", "language_model.output.weight")  # each row starts out random


def _read_header(stream: BinaryIO) -> tuple[dict[str, Any], dict[str, str]]:
    table = json.loads(stream.read(int.from_bytes(stream.read(_LENGTH_BYTES), "little")))
    return table, table.pop(_NOTES, None) or {}


def add_checksums(folder: Path, **further_notes: str) -> None:
    """To each safetensors file in `folder`, which has just been written."""
    for file in sorted(folder.glob("*.safetensors")):
        with atomic_path(file) as partial, file.open("rb") as old, partial.open("wb") as new:
            (table, notes), start = _read_header(old), old.tell()
            notes |= further_notes | {"checksum": digest_json([table, digest_stream(old)])}
            header = json.dumps({_NOTES: notes} | table).encode()
            header += b" " * (-(_LENGTH_BYTES + len(header)) % 64)  # so that mapped tensors are aligned
            new.write(len(header).to_bytes(_LENGTH_BYTES, "little") + header)
            old.seek(start)
            shutil.copyfileobj(old, new)


def check_tensors(file: Path) -> dict[str, str]:
    """Refuse a file that is cut off, fails its checksum, or holds a NaN or an infinity. Returns its header's notes."""
    with naming_damage(str(file)), safe_open(file, "pt") as tensors, file.open("rb") as stream:
        table, notes = _read_header(stream)
        if "checksum" in notes and notes["checksum"] != digest_json([table, digest_stream(stream)]):
            raise StorageError(f"{file} is damaged: it doesn't match its checksum. Copy or download it again.")
        for name in table:
            tensor = tensors.get_tensor(name)
            if not (tensor.sum().isfinite() or tensor.isfinite().all()):  # the sum is quicker, but may overflow
                raise StorageError(f"{file} is damaged: {name} holds a NaN or an infinity.")
            if "checksum" not in notes and name in _NEVER_ZERO and not tensor.any(1).all():
                raise StorageError(f"{file} is damaged: part of {name} has been overwritten with zeros.")
    return notes
