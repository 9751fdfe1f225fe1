import subprocess
import sys

import pytest

from neighbourcap.cli.main import COMMANDS

WATCHED = """
import sys
from neighbourcap.cli.main import COMMANDS, main

weights = []
sys.addaudithook(lambda event, args: event == "open" and "config.json" in str(args[0]) and weights.append(args[0]))
for command in ([], *([name] for name in COMMANDS)):
    try:
        main([*command, "--help"])
    except SystemExit as done:
        assert done.code == 0
    assert command or "datasets" not in sys.modules
assert "faiss" not in sys.modules and not weights, weights
"""


@pytest.fixture(scope="module")
def helps():
    return subprocess.run([sys.executable, "-c", WATCHED], capture_output=True, text=True)


def test_help_loads_no_model_and_no_faiss(helps):
    assert helps.returncode == 0, helps.stderr


def test_every_command_has_its_help(helps):
    assert [name for name in COMMANDS if f"usage: neighbourcap {name} " not in helps.stdout] == []
