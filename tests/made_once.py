"""Folders that take long to make, such as trained models. All test processes of a run share one of each."""

import hashlib
import os
import shutil
from pathlib import Path

from filelock import FileLock

KEPT_IN = "NEIGHBOURCAP_TEST_MODELS"  # names a folder that keeps them between runs


def kept_folder():
    """Other toys get another folder. Other training code doesn't, so CI keeps nothing."""
    if not os.environ.get(KEPT_IN) or os.environ.get("CI"):
        return None
    toys = Path(__file__).with_name("toy_world.py").read_bytes()
    return Path(os.environ[KEPT_IN]).resolve() / hashlib.sha256(toys).hexdigest()[:12]


def listing(folder):
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return "\n".join(f"{file} {file.stat().st_size} {file.stat().st_mtime_ns}" for file in files)


def make_once(folder, write):
    """Calls `write(folder)` unless the folder is there as that left it."""
    receipt = folder.with_suffix(".made")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not receipt.exists() or receipt.read_text() != listing(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            write(folder)
            receipt.write_text(listing(folder))
    return folder
