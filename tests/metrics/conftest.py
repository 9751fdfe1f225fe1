import os
import random
import sys

import pytest

from neighbourcap.metrics.java import find_java

WORDS = ["a", "a", "the", "dog", "cat", "man", "red", "small", "runs", "sits", "on", "in", "grass", "snow", "ball"]


@pytest.fixture
def make_captions():
    """Seeded references, and predictions that are a reference with a share of its words replaced."""

    def make(images=40, noise=0.3, seed=0):
        draw, spoil = random.Random(0), random.Random(seed + 1)
        references = {
            f"{image:03}": [" ".join(draw.choices(WORDS, k=draw.randint(3, 12))) for _ in range(draw.randint(1, 5))]
            for image in range(images)
        }
        predictions = {
            image: " ".join(spoil.choice(WORDS) if spoil.random() < noise else word for word in texts[0].split())
            for image, texts in references.items()
        }
        return predictions, references

    return make


@pytest.fixture
def java():
    return find_java() or pytest.skip("needs Java")


@pytest.fixture
def no_java(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.delenv("SPICE_JAVA_HOME", raising=False)


@pytest.fixture
def fake_java(no_java, tmp_path, monkeypatch):
    """Put a Python program in the place of Java."""
    if os.name == "nt":
        pytest.skip("needs executable scripts")

    def install(body, version="17.0.1"):
        program = tmp_path / "jdk" / "bin" / "java"
        program.parent.mkdir(parents=True)
        answer_version = f"if '-version' in sys.argv: print('openjdk version \"{version}\"', file=sys.stderr); exit()"
        program.write_text(f"#!{sys.executable}\nimport json, sys, time\n{answer_version}\n{body}\n")
        program.chmod(0o755)
        monkeypatch.setenv("JAVA_HOME", str(tmp_path / "jdk"))

    return install
