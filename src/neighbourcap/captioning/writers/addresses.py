"""The servers that this user has named. Anyone can write an address into the record that a folder of photos keeps."""

import re

from ...errors import SettingError
from ..kept import keep, kept


def is_address(model: object) -> bool:
    return isinstance(model, str) and re.match(r"(?i)https?://", model) is not None


def note_typed(address: str) -> None:
    keep({f"address {address}": True})


def check_typed(model: object, flag: str) -> None:
    if is_address(model) and not kept([f"address {model}"]):
        raise SettingError(
            f"The last run here is said to have used the server {model!r}, which you haven't named on this machine. "
            f"To send the photos there, give it as --{flag}."
        )
