import csv
import json
import os
import shutil
from pathlib import Path

import pytest
from exif import contents, description, edit, needs_exiftool, tags

import neighbourcap
from neighbourcap.cli.main import main
from neighbourcap.photos.extractor import RegionExtractor
from neighbourcap.photos.metadata.fields import text_digest

STORED = Path(__file__).parents[1] / "stored"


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
    assert main(["caption", str(folder), "--renew"]) == 0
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


@pytest.fixture
def album(photo_files, tmp_path):
    """`trip/a.png` is the red ball on snow."""
    (folder := tmp_path / "home/album/trip").mkdir(parents=True)
    shutil.copy(photo_files[0], folder / "a.png")
    shutil.copy(photo_files[5], folder.with_name("b.png"))
    return folder.parent


def test_a_renewal_needs_no_flags_and_never_strips_a_name(model_dir, album, tmp_path, capsys):
    def texts():
        return [path.read_text() for path in sorted(album.rglob("*.txt"), key=lambda path: path.name)]

    memory, model = album.with_name("memory"), ["--model", str(model_dir)]
    neighbourcap.add_name(memory, "Rex", [album / "trip/a.png"], kind="ball", model=str(model_dir))
    assert (
        main(["caption", str(album / "trip"), *model, "--sidecar", "txt", "--prefix", "sks", "--memory", str(memory)])
        == 0
    )
    assert main(["caption", str(album), *model, "--sidecar", "txt", "--prefix", "ohwx"]) == 0
    first, second = texts()
    assert (first[:7], second[:6]) == ("sks Rex", "ohwx A")

    neighbourcap.remove_name(memory, "Rex")
    neighbourcap.add_name(memory, "Tom", [album / "trip/a.png"], kind="ball", model=str(model_dir))
    album = album.parent.rename(tmp_path / "moved") / album.name
    assert main(["caption", str(album), "--renew"]) == 0
    assert texts() == [first.replace("Rex", "Tom"), second]
    assert main(["caption", str(album), "--renew", "--prefix", ""]) == 0
    assert texts() == (renewed := [first.replace("sks Rex", "Tom"), second.removeprefix("ohwx ")])

    album.with_name("memory").rename(tmp_path / "elsewhere")
    assert main(["caption", str(album), "--renew"]) == 2
    assert "which is gone" in capsys.readouterr().err
    for path in album.rglob("runs.json"):
        path.unlink()
    assert main(["caption", str(album), *model, "--renew"]) == 1
    assert "written with a memory of yours" in capsys.readouterr().err
    assert texts() == renewed


def test_a_table_remembers_its_flags(model_dir, album, tmp_path):
    command = ["caption", str(album), "--output", str(output := tmp_path / "rows.jsonl")]
    assert main([*command, "--model", str(model_dir), "--prefix", "ohwx"]) == 0
    before = contents(tmp_path)
    assert main([*command, "--renew", "--max_characters", "12", "--dry_run"]) == 0
    assert contents(tmp_path) == before
    assert main([*command, "--renew", "--max_characters", "12"]) == 0
    captions = [json.loads(line)["caption"] for line in output.read_text().splitlines()]
    assert [(caption[:5], len(caption) <= 17) for caption in captions] == [("ohwx ", True)] * 2


@needs_exiftool
@pytest.mark.parametrize("caption", ["ohwx, A red orb.", "ohwx, Rex lies down."])
def test_a_library_of_the_first_format_is_renewed_with_its_prefix_unless_it_has_names(caption, tmp_path, capsys):
    folder = shutil.copytree(STORED / "v1/library", tmp_path / "library")
    (folder / "photo.txt").write_text(caption)
    mark = {"format_version": 1, "digest": text_digest(caption), "words": 4, "mode": "skip"}
    (folder / ".neighbourcap/photo.txt.json").write_text(json.dumps(mark))
    status = main(["caption", str(folder), "--renew", "--model", str(STORED / "v1/run")])
    if "Rex" in caption:
        assert (status, (folder / "photo.txt").read_text()) == (1, caption)
        assert "it has the name Rex" in capsys.readouterr().err
    else:
        new = neighbourcap.pipeline(STORED / "v1/run")(folder / "photo.png")[0]["generated_text"]
        assert (status, (folder / "photo.txt").read_text()) == (0, f"ohwx, {new}")
        assert description(folder / "photo.png") == description(folder / "photo.png.xmp") == new != "A red orb."


@needs_exiftool
def test_a_stored_run_is_recalled(tmp_path, capsys):
    folder = shutil.copytree(STORED / "v2/library", tmp_path / "library")
    shutil.copy(STORED / "v1/photos/blue-coal.png", folder)
    assert main(["caption", str(folder), "--renew", "--model", str(STORED / "v1/run")]) == 0
    assert "--num_beams 2" in capsys.readouterr().err
    assert (
        (folder / "blue-coal.txt").read_text() == description(folder / "blue-coal.png") == "ohwx A blue ball on coal."
    )


@needs_exiftool
def test_a_dry_run_keywords_alone_and_an_undo_without_the_cache(attribute_dir, album, tmp_path, capsys, monkeypatch):
    edit(album / "b.png", "-Description=Mine.")
    before, command = contents(album), ["caption", str(album), "--model", str(attribute_dir), "--sidecar", "xmp"]
    assert main([*command, "--dry_run", "--if_captioned", "replace", "--output", str(album / "rows.csv")]) == 0
    assert f"{album / 'b.png.xmp'}\tgets\tdc:description\tA " in capsys.readouterr().out
    assert contents(album) == before

    assert main([*command, "--keywords_only"]) == 0
    found = [tags(path) for path in (album / "b.png.xmp", album / "trip/a.png.xmp")]
    assert [(each.get("XMP-dc:Description"), bool(each["XMP-dc:Subject"])) for each in found] == [
        ("Mine.", True),
        (None, True),
    ]
    assert main(command) == 0
    assert main([*command, "--keywords_only"]) == 0
    assert main(["caption", str(album), "--renew", "--prefix", "ohwx"]) == 0
    assert description(album / "trip/a.png.xmp").startswith("ohwx A ")
    databases = list(Path(os.environ["NEIGHBOURCAP_CACHE"]).rglob("*.sqlite3"))
    assert {path.stat().st_mode & 0o007 for path in databases} == {0}

    monkeypatch.setenv("NEIGHBOURCAP_CACHE", str(tmp_path / "empty"))
    capsys.readouterr()
    assert main(["undo", str(album), "--dry_run"]) == 0
    assert "\tloses\tdc:subject\t" in capsys.readouterr().out
    assert main(["undo", str(album)]) == 0
    assert (contents(album), list(album.rglob(".*"))) == (before, [])
