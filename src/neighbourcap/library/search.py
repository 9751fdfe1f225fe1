"""Finding photos by words, by a name or by a photo, from their tags and from the features that captioning cached."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from ..captioning.cached_photos import CachedPhotos
from ..captioning.reader import Reader
from ..errors import DataError, SettingError
from ..memory.memory import NeighbourMemory
from ..memory.names.background import Whitening
from ..models.stored_files import open_memory
from ..photos.acceleration.siglip_text import MappedTextTower
from ..starting import making_many_objects
from ..storage import naming_damage
from .folder_index import IndexedPhotos, indexed_folders
from .indexing import indexed_keys
from .inputs import AnyPaths, Input, check_paths, each_input, is_folder, paths_of
from .label_index import indexed_labels
from .likeness import Keys, NameScorer
from .matching import showing
from .own_words import OwnWords
from .search_query import Query, check_query, read_query

logger = logging.getLogger(__name__)
Found = list[tuple[str, float]]
DEFAULT_TOP = 10
PROMPT = "a photo of {}."
_PHOTOS_FOR_WHITENING = 2000
_LIKE_THE_BEST = 0.06
_SHORTFALL_COST = 10  # of falling short of a name's threshold, in standard deviations of the words' cosines


class Matches(NamedTuple):
    found: Found
    matching: int  # so many of them match, and come first; the others are only the nearest


def search_photos(
    query: Any,
    paths: AnyPaths,
    *,
    model: Any = None,
    memory: Any = None,
    top: int = DEFAULT_TOP,
    only_matches: bool = False,
) -> Any:
    """The `top` photos in `paths` that fit the query best, as (path, score), the best first.

    A query is words, a name that `memory` was taught, both, or a photo. A list of queries gives a list for each, and
    reads the photos once. `model` is a pipeline, or what `pipeline` takes. Unreadable photos are logged and left out.
    Photos whose own caption or keywords hold the words come first, and a tagged person's name gives only their photos.
    With `only_matches`, photos that are merely the nearest are left out, so the list may be empty.
    """
    queries, roots = query if isinstance(query, list | tuple) else [query], _roots(paths)
    for each in queries:
        check_search(each, roots, top)
    index = PhotoIndex(Reader.load(model), roots, memory=memory)
    found = [(index.matches if only_matches else index.search)(each, top) for each in queries]
    return found if queries is query else found[0]


def check_search(query: Any, roots: list[Path], top: int) -> None:
    """What can be refused before a model is loaded."""
    check_query(query)
    check_paths(roots)
    _check_top(top)


class PhotoIndex:
    """Reads the photos' features for its first query, or on `load`. Names come from `memory`, or else from the memory
    that the reader has at the time of the query.
    """

    def __init__(self, reader: Reader, paths: AnyPaths, *, memory: Any = None) -> None:
        self.reader, self.roots, self.skipped = reader, _roots(paths), 0
        self._extractor = reader.main.extractor
        self._given_memory = None if memory is None else open_memory(memory)
        self._known_names: tuple[NeighbourMemory, NameScorer] | None = None
        self._items: Sequence[Input] = []
        self._known_words: tuple[Sequence[Input], OwnWords] | None = None
        if self._given_memory is not None:
            self._given_memory.check_fits(self._extractor.spec)

    def load(self) -> None:
        self._photos[1].lengths(self._whitening)

    def read(self, query: Any) -> Query:
        """How `search` will take the query."""
        return read_query(query, () if self._memory is None else self._memory.names)

    def search(self, query: Any, top: int = DEFAULT_TOP) -> Found:
        return [(self._photos[0][row], score) for row, score in self._ranked(query, top)[0].items()]

    def find(self, query: Any, top: int = DEFAULT_TOP) -> Matches:
        """The same photos as `search` gives, and how many of them match."""
        best, said, rest = self._ranked(query, top)
        unsure, read = [row for row in best if row not in said], self.read(rest or query)
        if unsure and (scorer := self._name_scorer):
            for scores, least in (scorer.scores(name, self._photos[1]) for name in read.names):
                unsure = [row for row in unsure if scores[row] >= least]
        if unsure and read.words:
            seen = showing(self.reader, [self._items[row] for row in unsure], read.words)
            unsure = [row for row in unsure if self._items[row].path in seen]
        matching = said.intersection(best).union(unsure)
        order = sorted(best, key=lambda row: row not in matching)
        return Matches([(self._photos[0][row], best[row]) for row in order], len(matching))

    def matches(self, query: Any, top: int = DEFAULT_TOP) -> Found:
        found, matching = self.find(query, top)
        return found[:matching]

    def _ranked(self, query: Any, top: int) -> tuple[dict[int, float], set[int], Any]:
        """The best photos' scores, the photos that match by their owner's words, and the query less its people."""
        _check_top(top)
        people, said, rest = None, set[int](), query
        if (read := self.read(query)).photo is None:
            own, more = self._own_words(), self._texts()
            rows = {row: more[path] for row, path in enumerate(self._photos[0] if more else ()) if path in more}
            people, rest = own.people_in(query, [name.text for name in read.names])
            said = own.holding(query, rows) | (people if people and not rest else set())
        scores = self._scores(rest) if people is None or (people and rest) else np.zeros(len(self._items))
        scores[list(said)] += max(1, np.ptp(scores) + 1e-3)
        candidates = np.arange(len(scores)) if people is None else np.array(sorted(people | said), int)
        if len(candidates) > top:
            candidates = candidates[scores[candidates] >= np.partition(scores[candidates], -top)[-top]]
        best = candidates[np.argsort(-scores[candidates], kind="stable")[:top]]
        return {int(row): float(scores[row]) for row in best}, said, rest

    def _own_words(self) -> OwnWords:
        if self._photos and (self._known_words is None or self._known_words[0] is not self._items):
            with closing(CachedPhotos(self.reader)) as photos, making_many_objects():
                if isinstance(items := self._items, IndexedPhotos):
                    self._known_words = items, OwnWords(items.labels)
                else:
                    self._known_words = items, OwnWords(indexed_labels(items, self.roots, photos.folder))
        assert self._known_words is not None
        return self._known_words[1]

    def _texts(self) -> Mapping[str, Sequence[str]]:
        """By path, a person's words that are in no file, or weren't when the photos were read."""
        return {}

    def _scores(self, asked: Any) -> np.ndarray:
        """The query goes first, so that a bad one is refused before a whole library is read."""
        scorer = self._name_scorer
        query = read_query(asked, scorer.names if scorer else ())
        if query.photo is not None:
            return self._likeness_to(self._key_of_photo(query.photo))
        vector = self._vector_of(query.words) if query.words else None
        _, keys = self._photos
        named = [scorer.scores(name, keys) for name in query.names if scorer]
        if vector is None:
            return np.min([scores for scores, _ in named], axis=0)
        (cosines,) = keys.cosines(vector[None])
        if not named:  # the best photo stays first, and draws other shots of its thing ahead of near misses
            return cosines + _LIKE_THE_BEST * self._likeness_to(keys[int(cosines.argmax())])
        # Among the photos that pass for the names, only the words decide.
        return cosines - _SHORTFALL_COST * cosines.std() * sum(np.maximum(least - own, 0) for own, least in named)

    def _likeness_to(self, key: np.ndarray) -> np.ndarray:
        whitening = self._whitening
        return self._photos[1].whitened_cosines(whitening(key[None]), whitening)[0]

    @cached_property
    def _photos(self) -> tuple[list[str], Keys]:
        if (inputs := self._inputs()) is None:
            photos, keys = indexed_folders(self.reader, self.roots, self._skip)
            self._items, paths = photos, photos.paths
        else:
            self._items, keys = indexed_keys(self.reader, self.roots, inputs, self._skip)
            paths = [item.path for item in self._items]
        if not paths:
            raise DataError(f"Found no {'readable ' * bool(self.skipped)}photos in {', '.join(map(str, self.roots))}.")
        return paths, Keys(keys, self._items)

    def _inputs(self) -> Iterator[Input] | None:
        """None stands for all the photos in some folders, which are known sooner."""
        if self.reader.takes_photos and all(map(is_folder, self.roots)):
            return None
        return each_input(self.roots, self._skip, self.reader.takes_photos)

    def _skip(self, _: Any, error: Exception) -> None:
        self.skipped += 1
        with tqdm.external_write_mode():
            logger.warning("Skipped. %s", error)

    def _key_of_photo(self, photo: Any) -> np.ndarray:
        if isinstance(photo, Path) and self.reader.takes_photos:  # one from the library needs no backbone
            with closing(CachedPhotos(self.reader)) as photos:
                return self.reader.key_of(photos.read_one(Input(str(photo), photo.stem, photo))[1])
        return self.reader.key_of(*self.reader.extract([self.reader.prepare(photo)]))

    @cached_property
    def _tower(self) -> Any:
        if files := MappedTextTower.files(self._extractor.spec, self._extractor.access):
            with naming_damage(f"The backbone in {Path(files[0]).parent}"):
                return MappedTextTower(*files)
        with making_many_objects():
            from ..photos.text_tower import TextTower

        return TextTower(self._extractor, "A search by words needs", for_few_texts=True)

    def _vector_of(self, words: str) -> np.ndarray:
        text = PROMPT.format(words.lower().rstrip("."))
        if not self._tower.fits(text):
            logger.warning("The query is longer than the backbone reads, so its end is ignored.")
        (vector,) = self._tower.embed([text])
        return vector / np.linalg.norm(vector)

    @property
    def _memory(self) -> NeighbourMemory | None:
        return self.reader.memory if self._given_memory is None else self._given_memory

    @property
    def _name_scorer(self) -> NameScorer | None:
        memory, known = self._memory, self._known_names
        if memory is None:
            return None
        if known is None or known[0] is not memory:
            known = self._known_names = memory, NameScorer(memory, self.reader)
        return known[1]

    @property
    def _whitening(self) -> Whitening:
        scorer = self._name_scorer
        return scorer.whitening if scorer else self._own_whitening

    @cached_property
    def _own_whitening(self) -> Whitening:
        """For a model without a memory."""
        return Whitening.fit(self._photos[1].sample(_PHOTOS_FOR_WHITENING))


def _roots(paths: AnyPaths) -> list[Path]:
    if not (roots := paths_of(paths)):
        raise SettingError("Give at least one photo or folder to search in.")
    check_paths(roots)
    return roots


def _check_top(top: int) -> None:
    if not isinstance(top, int | np.integer) or top < 1:
        raise SettingError(f"top must be a whole number of at least 1, not {top!r}.")
