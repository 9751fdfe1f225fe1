import csv
import json
import shutil
from pathlib import Path

import pytest
from exif import contents, description, edit, needs_exiftool, tags

import neighbourcap
from neighbourcap.cli.main import main
from neighbourcap.vision.extractor import RegionExtractor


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

    assert main([*command, "--num_beams", "1"]) == 0
    assert "--renew captions them again" in capsys.readouterr().err
    assert output.read_bytes() == whole


def test_a_wrong_path_or_output_is_refused_before_the_model_is_loaded(tmp_path, capsys):
    model = ["--model", str(tmp_path / "no model")]
    assert main(["caption", str(tmp_path / "missing.jpg"), *model]) == 2
    assert "missing.jpg" in capsys.readouterr().err
    assert main(["caption", str(tmp_path), "--output", str(tmp_path / "captions.xlsx"), *model]) == 2
    assert "captions.xlsx" in capsys.readouterr().err


@needs_exiftool
def test_a_library_is_written_taught_moved_and_renewed(model, photo_files, tmp_path, capsys, monkeypatch):
    (folder := tmp_path / "photos").mkdir()
    first, second, third = (Path(shutil.copy(photo, folder)).name for photo in photo_files[:3])
    flags = ["--model", str(model), "--sidecar", "xmp", "--embed", "--keywords", "--prefix", "ohwx"]
    (folder / f"{third}.xmp").write_text("<x:xmpmeta")

    assert main(["caption", str(folder), *flags]) == 1
    printed = capsys.readouterr()
    assert f"{third}.xmp is left as it is" in printed.err
    captions = dict(line.split("\t") for line in printed.out.splitlines())
    assert list(captions) == [str(folder / first), str(folder / second)]
    for path, caption in captions.items():
        assert caption.startswith("ohwx A")
        assert description(Path(path)) == description(Path(f"{path}.xmp")) == caption

    (folder / third).unlink()
    edit(folder / f"{second}.xmp", "-Description=Corrected.")
    neighbourcap.add_name(str(model), "Rex", [folder / first], kind="orb", model=str(model))
    before = contents(folder)
    assert main(["caption", str(folder), *flags]) == 0
    assert "0 captioned, 2 already had a caption" in capsys.readouterr().err
    assert contents(folder) == before

    folder = folder.rename(tmp_path / "moved")
    monkeypatch.setattr(RegionExtractor, "run", None)
    assert main(["caption", str(folder), *flags, "--renew"]) == 0
    for file in (folder / first, folder / f"{first}.xmp"):
        assert description(file).startswith("ohwx Rex")
        assert tags(file)["XMP-dc:Subject"] == ["Rex"]
    assert description(folder / f"{second}.xmp") == "Corrected."


def test_keywords_and_the_prefix_reach_the_output(attribute_dir, photo_files, tmp_path, capsys):
    (expected,) = neighbourcap.pipeline(attribute_dir)(photo_files[0], return_keywords=True)
    command = ["caption", str(photo_files[0]), "--model", str(attribute_dir), "--keywords"]
    command += ["--output", str(tmp_path / "rows.jsonl")]
    assert main([*command, "--prefix", "ohwx,"]) == 0
    caption, keywords = f"ohwx, {expected['generated_text']}", expected["keywords"]
    assert capsys.readouterr().out == f"{photo_files[0]}\t{caption}\t{', '.join(keywords)}\n"
    row = json.loads((tmp_path / "rows.jsonl").read_text())
    assert (row["caption"], row["keywords"]) == (caption, keywords)
    assert main([*command, "--prefix", "other", "--renew"]) == 0
    assert json.loads((tmp_path / "rows.jsonl").read_text())["caption"] == f"other {expected['generated_text']}"


@pytest.mark.parametrize("flags", [["--renew"], ["--if_captioned", "append"]])
def test_a_flag_that_would_do_nothing_is_refused(flags, tmp_path, capsys):
    assert main(["caption", str(tmp_path), *flags]) == 2
    assert "--sidecar" in capsys.readouterr().err
