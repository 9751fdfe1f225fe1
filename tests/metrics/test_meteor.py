import pytest

from neighbourcap.metrics import meteor
from neighbourcap.metrics.java import JARS, run_java
from neighbourcap.metrics.scores import score_captions


def scores_of_the_jar(java, folder, pairs, *flags):
    """Its own final scores, from its file interface: one for each pair, then the total."""
    files = [folder / "predictions.txt", folder / "references.txt"]
    for file, lines in zip(files, zip(*pairs, strict=True), strict=True):
        file.write_text("\n".join(lines) + "\n", encoding="utf-8")
    output = run_java(java, ["-Xmx2G", "-jar", JARS / "meteor" / "meteor-1.5.jar", *files, *flags], timeout=300)
    return [100 * float(line.split()[-1]) for line in output.splitlines() if line.startswith(("Segment", "Final"))]


def our_scores(pairs):
    predictions = {str(row): prediction for row, (prediction, _) in enumerate(pairs)}
    references = {str(row): [reference] for row, (_, reference) in enumerate(pairs)}
    report = score_captions(predictions, references, metrics=["meteor"], per_image=True)
    return [scores["meteor"] for scores in report["per_image"].values()] + [report["meteor"]]


def test_characters_score_as_in_the_jar_under_a_foreign_locale(java, tmp_path, monkeypatch):
    pairs = [("", "一 只 狗"), ("一 只 猫 在 跑", "一 只 狗 在 跑"), ("一 只 鸟", "一 只 鸟"), ("马", "两 头 牛")]
    expected = scores_of_the_jar(java, tmp_path, pairs, "-l", "other")
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE -Dfile.encoding=US-ASCII")
    assert our_scores(pairs) == pytest.approx(expected)


def test_separators_in_captions_move_no_score(java):
    pairs = [("一|||只\r狗\u2028跑\n", "一只|||猫"), ("", "一只狗"), ("一只鸟", "一只鸟"), ("马", "两头牛")]
    assert our_scores(pairs)[1:4] == pytest.approx([0, 100, 0])


@pytest.mark.slow
def test_english_scores_as_in_the_jar_under_a_turkish_locale(java, tmp_path, monkeypatch):
    pairs = [
        ("", "a dog"),
        ("a dog runs on the grass", "a dog runs on the grass"),
        ("two kids are running in a big field", "a child runs across the large field"),
        ("a man next to an automobile", "a man beside a car"),
        ("a dog runs", "the dogs running"),
    ]
    expected = scores_of_the_jar(java, tmp_path, pairs, "-l", "en", "-norm")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=tr -Duser.country=TR")
    assert our_scores(pairs) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("program", "seconds", "message"),
    [
        ("time.sleep(600)", 0.3, "gave no answer"),
        ("sys.exit('java.lang.OutOfMemoryError')", 60, "OutOfMemoryError"),
        ("print('1.0 ' * 23)", 60, "answered for 1 of 40 images"),
    ],
)
def test_a_broken_java_costs_no_other_score(make_captions, fake_java, monkeypatch, program, seconds, message):
    fake_java(program)
    monkeypatch.setattr(meteor, "_START_SECONDS", seconds)
    monkeypatch.setattr(meteor, "_SECONDS_PER_IMAGE", 0)
    report = score_captions(*make_captions(), metrics=["meteor", "cider"])
    assert message in report["unavailable"]["meteor"]
    assert "meteor" not in report
    assert report["cider"] > 0
