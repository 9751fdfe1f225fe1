"""The settings that say how a data set is read."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import SettingError

DEFAULT_SPLIT_SEED = 0


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """The keyword arguments of `load_captions`, which describes them."""

    image_dir: str | Path | None = None
    image_column: str | None = None
    caption_column: str | Sequence[str] | None = None
    group_column: str | None = None
    features: str | Path | None = None
    strict: bool = False
    split_seed: int = DEFAULT_SPLIT_SEED
    resplit: bool = False
    encoding: str | None = None
    allow_outside_paths: bool = False
    allow_urls: bool = False
    skip_unedited: bool = False
    subset: str | None = None
    revision: str | None = None

    def __post_init__(self) -> None:
        if self.image_dir is not None and not Path(self.image_dir).expanduser().is_dir():
            raise SettingError(f"--image_dir {self.image_dir} isn't a folder.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError as error:
            raise SettingError(f"Unknown --encoding {self.encoding!r}. Examples: cp1252, shift_jis, gbk.") from error
