import itertools
import json

import pytest
import toy_world


@pytest.fixture(scope="session")
def orbs(tmp_path_factory):
    """Every colour on every ground, with words that no photo's caption has."""
    file, rows = tmp_path_factory.mktemp("text") / "orbs.jsonl", []
    for colour, (ground, word) in itertools.product(toy_world.COLOURS, {"snow": "chilly", "coal": "sooty"}.items()):
        shapes = ("A {2} {0} orb on {1}.", "The orb is {0} and lies on {1}.", "A {2} orb on {1}.")
        rows.append({"captions": [shape.format(colour, ground, word) for shape in shapes]})
    file.write_text("\n".join(map(json.dumps, rows)))
    return file
