import json
import shutil

from PIL import Image

from neighbourcap.cli.main import main


def test_the_report_shows_that_neighbours_help_and_finds_a_leaked_copy(toy_dir, backbone_dir, tmp_path, capsys):
    data = shutil.copytree(toy_dir, tmp_path / "data")
    Image.open(data / "images/photo03.png").save(data / "images/photo55.png", compress_level=1)
    assert main(["neighbours", str(data), "--backbone", str(backbone_dir), "--output", str(tmp_path / "plot.png")]) == 0
    report = json.loads(capsys.readouterr().out)
    assert Image.open(tmp_path / "plot.png").width > 300
    assert report["near_copies"]["test"]["closest"][0] == {
        "image_id": "photo55.png",
        "train_image_id": "photo03.png",
        "distance": 0,
    }
    assert report["metrics"]["cosine"]["retrieval_alone"]["cider"] > 1.5 * report["random_neighbours"]["cider"]
    assert report["metrics"]["csls"]["hubness"]["never_retrieved_percent"] < 20
    first, *_, last = report["cider_by_neighbours"]
    assert (first["n"], last["n"]) == (1, 15)
    assert last["max"] >= first["max"] >= first["mean"] > last["mean"] > last["min"]
