"""The cards in model_cards/ say what their predictions score."""

import json
import re
import runpy
import shutil
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from subprocess import PIPE, Popen

import pytest
from huggingface_hub import ModelCard

from neighbourcap.cli.main import main
from neighbourcap.metrics.java import _NEUTRAL_LOCALE

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared/data"
DATA_OF = dict.fromkeys(("default", "attribute", "ensemble"), "flickr8k") | {
    "ucm": "ucm-captions",
    "starter": "coco-6k",
}
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"needs {DATA}")
COMPARISON = ROOT / "model_cards/papers"
FILES = ("predictions.json", "predictions_plain.json")


def table_of(name):
    """From each score to its value for each of `FILES`."""
    text = (ROOT / "model_cards" / name / "README.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\w+)(?: \(%\))? \| ([\d.]+) \| ([\d.]+) \|$", text, re.MULTILINE)
    return {key: tuple(map(float, values)) for key, *values in rows}


@pytest.fixture(scope="module")
def one_meteor():
    """METEOR takes far longer to start than to score a file, so one process answers all of these tests."""

    @cache
    def started(*command):
        return stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE, encoding="utf-8", bufsize=1))

    def run_java(java, arguments, text, timeout):
        jar = started(java, *_NEUTRAL_LOCALE, *arguments)
        return "".join(jar.stdin.write(line) and jar.stdout.readline() for line in text.splitlines(keepends=True))

    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setattr("neighbourcap.metrics.meteor.run_java", run_java)
        yield


def test_every_folder_is_checked():
    assert {folder.name for folder in (ROOT / "model_cards").iterdir() if folder.is_dir()} == {*DATA_OF, "papers"}


def test_the_manual_gives_every_score_of_the_papers_comparison():
    manual = (ROOT / "docs/papers.md").read_text(encoding="utf-8")
    for name, stages in json.loads((COMPARISON / "scores.json").read_text(encoding="utf-8")).items():
        for stage, own in stages.items():
            row = re.search(rf"^\| `{name}`[^|]*\| {stage.upper()} \|.*", manual, re.MULTILINE).group()
            assert f"| {own['cider']:.1f} |" in row
            for other, gap in own["against"].items():
                assert "{:+.1f} ({:+.1f} to {:+.1f}) to `{}`".format(gap["difference"], *gap["interval"], other) in row


@pytest.mark.real_data
@needs_data
def test_the_comparisons_captions_give_its_scores(tmp_path, monkeypatch):
    results = shutil.copytree(COMPARISON, tmp_path / "results", ignore=shutil.ignore_patterns("scores.json"))
    monkeypatch.syspath_prepend(ROOT / "scripts")
    monkeypatch.setattr("sys.argv", ["ablations.py", str(DATA / "coco-6k"), "--output_dir", str(tmp_path), "--only"])
    runpy.run_path(str(ROOT / "scripts/ablations.py"), run_name="__main__")
    assert (results / "scores.json").read_bytes() == (COMPARISON / "scores.json").read_bytes()


@pytest.mark.parametrize("name", DATA_OF)
def test_the_hub_and_the_manual_get_the_cards_figures(name):
    table, card = table_of(name), ModelCard.load(ROOT / "model_cards" / name / "README.md").data
    results = card.eval_results
    assert card.license == ("unknown" if name == "ucm" else "other")  # that of its data, and not of the code
    assert {"cider", "bleu_4", "distinct_captions", "dangling_endings"} <= table.keys()
    assert {(result.dataset_type, result.dataset_split) for result in results} == {
        (DATA_OF[name].removesuffix("-6k"), "test")
    }
    assert [result.metric_value for result in results] == [table[result.metric_type][0] for result in results]
    manual = (ROOT / "docs/papers.md").read_text(encoding="utf-8")
    stated = re.search(rf"model_cards/{name}/README.md\) \|[^|]*\| ([\d.]+) \| ([\d.]+) \|", manual).groups()
    assert tuple(map(float, stated)) == pytest.approx(table["cider"], abs=0.051)


@pytest.mark.real_data
@needs_data
def test_the_starter_model_is_within_3_cider_of_its_full_model(capsys):
    folder = ROOT / "model_cards/starter"
    files = [str(folder / FILES[0]), "--baseline", str(folder / "predictions_full_model.json")]
    assert main(["score", *files, "--references", str(DATA / "coco-6k"), "--metrics", "cider"]) == 0
    cider = json.loads(capsys.readouterr().out)["cider"]
    assert f"made from scores {cider['baseline']:.2f} CIDEr" in (folder / "README.md").read_text(encoding="utf-8")
    assert cider["difference"] > -3


@pytest.mark.real_data
@needs_data
@pytest.mark.parametrize("name", DATA_OF)
@pytest.mark.parametrize("column", range(len(FILES)))
def test_the_score_command_gives_the_cards_figures(name, column, one_meteor, capsys):
    file, table = ROOT / "model_cards" / name / FILES[column], table_of(name)
    metrics = ",".join(key for key in table if key not in ("distinct_captions", "dangling_endings"))
    command = ["score", str(file), "--references", str(DATA / DATA_OF[name]), "--split", "test", "--metrics", metrics]
    assert main(command) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["images"] == {"ucm": 210, "starter": 500}.get(name, 1000)
    scored = table.keys() - ({"meteor"} & scores.get("unavailable", {}).keys())  # it needs Java
    assert {key: round(scores[key], 2) for key in scored} == {key: table[key][column] for key in scored}
