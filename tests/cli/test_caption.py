import csv
import shutil

from neighbourcap.cli.main import main


def test_a_folder_is_captioned_continued_and_guarded(model_dir, photo_files, tmp_path, capsys):
    folder, output = tmp_path / "photos", tmp_path / "captions.csv"
    folder.mkdir()
    paths = sorted(str(shutil.copy(photo, folder)) for photo in photo_files[:3])
    (folder / "broken.jpg").write_text("no photo")
    command = ["caption", str(folder), "--model", str(model_dir), "--output", str(output)]

    assert main([*command, "--num_beams", "2"]) == 1
    printed = capsys.readouterr()
    assert [line.split("\t")[0] for line in printed.out.rstrip("\n").split("\n")] == paths
    assert "broken.jpg" in printed.err
    assert "3 captioned, 1 skipped" in printed.err
    with output.open(encoding="utf-8", newline="") as stream:
        assert [row["path"] for row in csv.DictReader(stream)] == paths

    assert main([*command, "--num_beams", "2", "--strict"]) == 2
    (folder / "broken.jpg").unlink()
    whole = output.read_bytes()
    output.write_bytes(whole[:-2])
    assert main([*command, "--num_beams", "2"]) == 0
    assert output.read_bytes() == whole

    assert main([*command, "--num_beams", "1"]) == 2
    assert "different choice of settings" in capsys.readouterr().err


def test_a_wrong_path_or_output_is_refused_before_the_model_is_loaded(tmp_path, capsys):
    model = ["--model", str(tmp_path / "no model")]
    assert main(["caption", str(tmp_path / "missing.jpg"), *model]) == 2
    assert "missing.jpg" in capsys.readouterr().err
    assert main(["caption", str(tmp_path), "--output", str(tmp_path / "captions.xlsx"), *model]) == 2
    assert "captions.xlsx" in capsys.readouterr().err
