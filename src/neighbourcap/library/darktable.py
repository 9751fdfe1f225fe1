"""Photos whose edits are only in darktable's database. It would take a new sidecar for word that they have none."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

_USUAL_FOLDERS = ("~/.config", "~/.var/app/org.darktable.Darktable/config")
# Opening a photo gives it a history too, whose hash is then one of these two.
_EDITED = """
SELECT filename FROM images JOIN film_rolls ON film_rolls.id = film_id
LEFT JOIN history_hash ON history_hash.imgid = images.id
WHERE folder IN (?, ?) AND version = 0 AND EXISTS (SELECT 1 FROM history WHERE history.imgid = images.id)
AND (current_hash IS NULL OR (current_hash IS NOT basic_hash AND current_hash IS NOT auto_hash))
"""


def edited_in_darktable(folder: Path) -> set[str]:
    """The names of those photos in `folder` that were edited."""
    folders = (os.environ.get("XDG_CONFIG_HOME"), os.environ.get("LOCALAPPDATA"), *_USUAL_FOLDERS)
    names = set()
    for place in {Path(os.path.expanduser(each)) for each in folders if each}:  # noqa: PTH111
        for file in place.absolute().glob("darktable/library*.db"):
            # As immutable, it is neither locked nor given a journal.
            with (
                suppress(sqlite3.Error, UnicodeError),
                closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as db,
            ):
                names |= {name for (name,) in db.execute(_EDITED, (str(folder.absolute()), str(folder.resolve())))}
    return names
