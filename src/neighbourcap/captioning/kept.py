"""Small values that are kept in the cache's folder. They only save work, so a job goes on without them."""

import json
import logging
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from ..photos.cache.feature_cache import cache_root
from ..storage import open_database

logger = logging.getLogger(__name__)
FILE = "drafts.sqlite3"


def kept(keys: Sequence[str]) -> dict[str, Any]:
    rows = _run("SELECT key, drafts FROM drafts WHERE key = ?", [(key,) for key in keys])
    return {key: json.loads(value) for key, value in rows}


def keep(values: Mapping[str, Any]) -> None:
    _run("REPLACE INTO drafts VALUES (?, ?)", [(key, json.dumps(value)) for key, value in values.items()])


def _run(statement: str, values: Sequence[tuple[str, ...]]) -> list[Any]:
    try:
        cache_root().mkdir(parents=True, exist_ok=True)
        with closing(open_database(cache_root() / FILE, timeout=60)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS drafts (key TEXT PRIMARY KEY, drafts TEXT) WITHOUT ROWID")
            return [row for each in values for row in database.execute(statement, each)]
    except (OSError, sqlite3.Error) as error:
        logger.warning("Couldn't use %s: %s. Renewing will ask the model again.", cache_root() / FILE, error)
        return []
