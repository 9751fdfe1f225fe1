"""A slow writer's drafts of a library's photos, kept so that a new name or a correction doesn't call it again."""

import json
import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from typing import Any

from ..photos.cache.feature_cache import cache_root
from ..storage import digest_json, open_database
from .reader import Reading
from .settings import Settings
from .writers.base import Draft, Writer

logger = logging.getLogger(__name__)
FILE = "drafts.sqlite3"


def drafts_of(writer: Writer, readings: Sequence[Reading], settings: Settings) -> list[list[Draft]]:
    if not (writer.is_slow and all(reading.image.picture for reading in readings)):
        return writer.write(readings, settings)
    own = writer.fingerprint()
    keys = [digest_json([own, each.image.picture, writer.request(each, settings)]) for each in readings]
    rows = _run("SELECT key, drafts FROM drafts WHERE key = ?", [(key,) for key in keys])
    found = {key: [Draft(**draft) for draft in json.loads(drafts)] for key, drafts in rows}
    if new := {key: reading for key, reading in zip(keys, readings, strict=True) if key not in found}:
        found |= zip(new, writer.write(list(new.values()), settings), strict=True)
        _run("REPLACE INTO drafts VALUES (?, ?)", [(key, json.dumps(list(map(asdict, found[key])))) for key in new])
    return [found[key] for key in keys]


def _run(statement: str, values: Sequence[tuple[str, ...]]) -> list[Any]:
    """The cache only saves work, so the job goes on without it."""
    try:
        with closing(open_database(cache_root() / FILE, timeout=60)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS drafts (key TEXT PRIMARY KEY, drafts TEXT) WITHOUT ROWID")
            return [row for each in values for row in database.execute(statement, each)]
    except (OSError, sqlite3.Error) as error:
        logger.warning("Couldn't use %s: %s. Renewing will ask the model again.", cache_root() / FILE, error)
        return []
