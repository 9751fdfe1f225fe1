"""The package as pip gives it, away from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import neighbourcap

CHECKOUT = Path(__file__).parents[1]


def test_every_public_name_exists():
    assert [name for name in neighbourcap.__all__ if not callable(getattr(neighbourcap, name))] == []


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_without_java(source, train_command, tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, CHECKOUT], check=True)
    elif not (CHECKOUT / ".git").exists():
        pytest.skip("not a git checkout")
    package = next(tmp_path.glob("*.whl"), f"git+{CHECKOUT.as_uri()}")
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", package], check=True)

    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "PATH": str(tmp_path)}
    environment.pop("JAVA_HOME", None)
    options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "text": True, "check": True}
    where = subprocess.run(
        [sys.executable, "-c", "import importlib.util as u; print(u.find_spec('neighbourcap').origin)"], **options
    )
    assert Path(where.stdout.strip()).is_relative_to(tmp_path / "site")
    starter = subprocess.run([tmp_path / "site/bin/neighbourcap", "memory", "info", "starter"], **options)
    assert json.loads(starter.stdout)["entries"] == len(neighbourcap.pipeline().model.memory)
    command = train_command("run", recipe="fast", max_steps=2, metrics="cider,meteor")
    scores = json.loads(subprocess.run([tmp_path / "site/bin/neighbourcap", *command], **options).stdout)
    assert "cider" in scores
    assert "Java" in scores["unavailable"]["meteor"]
