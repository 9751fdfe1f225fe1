import json

import pytest

from neighbourcap.cli.main import main
from neighbourcap.library.coco_results import write_coco_results

IMAGES = [
    ("COCO_val2014_000000000042.jpg", "test", "a dog runs"),
    ("007.jpg", "test", "two cats sleep"),
    ("-cow.png", "test", "one cow grazes"),
    ("hen.jpg", "train", "the hen pecks"),
]
PERFECT = {name: caption for name, split, caption in IMAGES if split == "test"}


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [{"file_name": name, "split": split, "caption": caption} for name, split, caption in IMAGES]
    (tmp_path / "references.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    write_coco_results("perfect.json", PERFECT)

    def run(predictions, *flags, references="references.jsonl", status=0):
        assert main(["score", predictions, "--references", references, "--metrics", "rouge_l", *flags]) == status
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out)

    return run


def test_finds_the_split_and_reports_per_image_with_an_interval(score):
    report = score("perfect.json", "--per-image", "--bootstrap")
    assert report["per_image"] == {name: {"rouge_l": 100} for name in PERFECT}
    assert report["intervals"] == {"rouge_l": [100, 100]}
    assert "missing_predictions" not in report


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", "path,image_id,caption\nphotos/007.jpg,007,two cats sleep\n'-cow.png,'-cow,one cow grazes\n"),
        ("p.json", '[{"image_id": 7, "caption": "two cats sleep"}, {"image_id": "-cow", "caption": "one cow grazes"}]'),
    ],
)
def test_matches_the_ids_that_caption_writes(score, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    report = score(name)
    assert (report["rouge_l"], report["images"]) == (100, 2)
    assert report["missing_predictions"]["ids"] == [IMAGES[0][0]]


def test_a_path_outranks_an_id_that_is_only_a_file_stem(score, tmp_path):
    coco = {
        "images": [{"id": 1, "file_name": "2.jpg"}, {"id": 2, "file_name": "1.jpg"}],
        "annotations": [{"image_id": 1, "caption": "one dog"}, {"image_id": 2, "caption": "two cats"}],
    }
    (tmp_path / "captions_test.json").write_text(json.dumps(coco))
    (tmp_path / "p.csv").write_text("path,image_id,caption\na/2.jpg,2,one dog\na/1.jpg,1,two cats\n")
    (tmp_path / "p.json").write_text(
        '[{"image_id": 1, "caption": "one dog"}, {"image_id": "2", "caption": "two cats"}]'
    )
    for name in ("p.csv", "p.json"):
        assert score(name, references="captions_test.json")["rouge_l"] == 100


def test_predictions_in_several_splits(score, caplog):
    write_coco_results("all.json", PERFECT | {"hen.jpg": "the hen pecks"})
    assert score("all.json")["images"] == 4
    assert "--split picks one" in caplog.text
    assert score("all.json", "--split", "test")["extra_predictions"]["ids"] == ["hen.jpg"]
    assert "Did you mean 'test'" in score("all.json", "--split", "tset", status=2)


def test_paired_test(score):
    write_coco_results("worse.json", dict.fromkeys(PERFECT, "nothing"))
    result = score("perfect.json", "--baseline", "worse.json")["rouge_l"]
    assert (result["score"], result["baseline"], result["difference"]) == (100, 0, 100)
    assert result["p_value"] == pytest.approx(2 / 2**3, abs=0.05)


def test_predictions_for_other_images_are_refused(score):
    write_coco_results("other.json", {"fox.jpg": "a fox"})
    assert "The predictions are for 'fox.jpg'" in score("other.json", status=2)


@pytest.mark.parametrize(
    ("flags", "message"), [(["--metrics", "cidre"], "Did you mean 'cider'"), (["--bootstrap", "3"], "at least 100")]
)
def test_bad_flags_are_refused_before_anything_is_read(score, capsys, flags, message):
    with pytest.raises(SystemExit, match="2"):
        score("absent.json", *flags)
    assert message in capsys.readouterr().err


def test_splits_are_made_up_only_when_one_is_asked_for(score, tmp_path):
    (tmp_path / "all.json").write_text(json.dumps({f"{n}.jpg": [f"A box of {n} eggs."] for n in range(20)}))
    (tmp_path / "p.json").write_text('{"3.jpg": "A box of 3 eggs."}')
    report = score("p.json", references="all.json")
    assert (report["rouge_l"], report["missing_predictions"]["count"]) == (100, 19)
    assert score("all.json", "--split", "test", references="all.json")["images"] == 2
