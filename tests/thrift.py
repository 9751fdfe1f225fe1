"""A pytest plugin that spares the tests the costs which show nothing about the package."""

import gc
import os
from pathlib import Path

import pytest


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through all of torch and transformers


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Only a power cut would tell the difference. A test of flushing puts in an `fsync` of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(scope="session", autouse=True)
def quick_child_processes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("child_site")), prepend=os.pathsep)
        yield
