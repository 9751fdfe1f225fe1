"""Which columns of a table hold the images, the captions, the split and the group."""

import logging
import re
from collections.abc import Iterable, Sequence
from typing import Any

from .files import AnnotationFile
from .guessing import are_captions, are_phrases, could_be_captions, has_words, mostly
from .records import PassedOverError
from .values import SPLIT_WORDS, as_text, caption_values, is_image_name, is_url, pick, plain_name

logger = logging.getLogger(__name__)

IMAGE_NAME = re.compile(
    r"(image|img|photo|picture)(file)?(name|path|id|url)?s?|file(name|path)?|path|url|cocoid|id|jpg"
)
CAPTION_NAME = re.compile(r"(image)?(caption|text|description|sentence|comment|alt|alttext|raw|reference|txt)s?\d*")
_TRANSLATED_NAME = re.compile("beschreibung|bildunterschrift|légende|legenda|descri[pcçz].*|описание|подпись|描述|説明")
_OTHER_NAME = re.compile(
    r".*(label|class|category|tag|keyword|token|author|photographer|licen[cs]e|copyright|credit|source|language"
    r"|location|address|question|instruction|(?<!candi)date|time(stamp)?|caption(id|type))(e?s|names?)?"
)


def holds_image(value: object) -> bool:
    """Whether a cell is an image itself, as `datasets` stores one, rather than a name."""
    return isinstance(value, bytes) or (isinstance(value, dict) and ("bytes" in value or "path" in value))


class Columns:
    """Chosen by the user's flags, else by the header and the first rows. `image` and `guess` are a layout's word."""

    def __init__(
        self, file: AnnotationFile, header: Iterable[str], sample: Sequence[dict[str, Any]], image: str, guess: bool
    ) -> None:
        self._file, self._sample, options = file, sample, file.options
        self._names = {column: plain_name(column) for column in header}
        # `memory export` writes this. Other tables' ids are often numbers of rows, so their images go by file name.
        self.keeps_ids = [*self._names][:2] == ["file_name", "image_id"] and (file.path.parent / "regions").is_dir()
        image = options.image_column or ("file_name" if self.keeps_ids else image)
        self.image = self._asked(image, "--image_column")[0] if image else self._image()
        self.split = self._first("split") or self._first("set", "subset", "partition", "setname")
        if not self._first("split") and any(plain_name(value) not in SPLIT_WORDS for value in self._values(self.split)):
            self.split = ""
        asked = [options.caption_column] if isinstance(options.caption_column, str) else options.caption_column or []
        asked = [part for name in asked for part in ([name] if name in self._names else name.split(","))]
        self.captions = list(dict.fromkeys(key for name in asked for key in self._asked(name, "--caption_column")))
        self.captions = self.captions or self._captions(guess or file.guess_columns)
        self.group = self._asked(options.group_column, "--group_column")[0] if options.group_column else ""
        self.image_id, self.file_name = self._first("cocoid", "imageid"), self._first("filename", "imagename")

    def _first(self, *names: str) -> str:
        return next((column for name in names for column, plain in self._names.items() if plain == name), "")

    def _values(self, column: str) -> list[Any]:
        cells = (pick(row, column) for row in self._sample)
        values = (value for cell in cells for value in (cell if isinstance(cell, list) else [cell]))
        return [value for value in values if value not in (None, "")]

    def _texts(self, *columns: str) -> list[object]:
        return [text for column in columns for value in self._values(column) for text in caption_values(value)]

    def _unclear(self, cause: str, flag: str, columns: Sequence[str] = ()) -> PassedOverError:
        listed = ", ".join(repr(column.strip()) for column in list(columns or self._names)[:30] if column.strip())
        nested = any(isinstance(value, dict) for column in self._names for value in self._values(column))
        hint = " Dots lead into a nested field, as in data.text." if nested else ""
        return PassedOverError(f"{self._file.name}: {cause}. Choose among {listed} with {flag}.{hint}")

    def _asked(self, name: str, flag: str) -> list[str]:
        columns = [column for column in self._names if column.strip() == name.strip()]
        columns = columns or ([name] if self._values(name) else [])
        columns = columns or [column for column, plain in self._names.items() if plain and plain == plain_name(name)]
        if not columns:
            raise self._unclear(f"there is no column {name!r}", flag)
        return columns

    def _image(self) -> str:
        values = {key: self._values(key) for key, name in self._names.items() if not CAPTION_NAME.fullmatch(name)}
        named = [column for column in values if IMAGE_NAME.fullmatch(self._names[column])]
        if not (self._file.options.caption_column or any(map(CAPTION_NAME.search, self._names.values()))):
            # With no captions to vouch for the table, phrases under "image" are about an image, and don't name one.
            named = [key for key in named if not mostly(values[key], lambda value: has_words(value) and " " in value)]
        files = [column for column in values if mostly(values[column], is_image_name)]
        candidates = (
            [column for column in values if mostly(values[column], holds_image)]
            or [column for column in files if not mostly(values[column], lambda value: is_url(as_text(value)))]
            or files
            or [column for column in named if self._names[column] != "id"]
            or named
        )
        if not candidates:
            raise self._unclear("no column looks like the images", "--image_column")
        # A file's name beside its path is one image, and the path says more.
        if len({tuple(map(_file_name, values[column])) for column in candidates}) > 1:
            candidates = [column for column in candidates if column in named] or candidates
            if len(candidates) > 1:
                raise self._unclear("several columns could be the images", "--image_column", candidates)
        return max(candidates, key=lambda column: sum(len(value) for value in values[column] if isinstance(value, str)))

    def _captions(self, guess: bool) -> list[str]:
        free = {column: name for column, name in self._names.items() if column not in (self.image, self.split)}
        known = {column: match[2] for column, name in free.items() if (match := CAPTION_NAME.fullmatch(name))}
        if "caption" in known.values():  # caption_1 and caption_2 belong together
            return [column for column, word in known.items() if word == "caption"]
        texts = {column: self._texts(column) for column in free if not _OTHER_NAME.fullmatch(free[column])}
        worded = [column for column in texts if any(map(has_words, texts[column]))]
        named = [column for column in known if column in worded or not texts[column]]
        named += [column for column in worded if "caption" in free[column] and column not in known]
        if guess and not named:
            named = [column for column in worded if _TRANSLATED_NAME.fullmatch(free[column])]
        guessed = [key for key in worded if not IMAGE_NAME.fullmatch(free[key]) and could_be_captions(texts[key])]
        labels = [key for key in free if free[key] in ("label", "labels") and are_captions(self._texts(key))]
        candidates = named or ((guessed or labels) if guess else [])
        kinds = {known.get(column) or free[column].rstrip("0123456789") or column for column in candidates}
        if len(kinds) != 1:
            cause = "several columns could be the captions" if candidates else "no column looks like the captions"
            raise self._unclear(cause, "--caption_column", candidates)
        listed, values = ", ".join(map(repr, candidates)), self._texts(*candidates)
        if values and not (are_phrases(values) if named else guessed and are_captions(values)):
            detail = f"the captions are read from {listed}, which may hold labels. --caption_column confirms it"
            self._file.problems.add(self._file.name, "guessed column", detail)
        elif candidates[0] not in known:
            logger.info("%s: captions are read from %s.", self._file.name, listed)
        return candidates


def _file_name(value: object) -> object:
    return re.split(r"[/\\]", value)[-1] if isinstance(value, str) else id(value)
