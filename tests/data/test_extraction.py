import gc
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from damage import flip_bit, put_nan

import neighbourcap
from neighbourcap import NeighbourcapError
from neighbourcap.cli.main import main
from neighbourcap.data.extraction import cache_features
from neighbourcap.photos.extractor import RegionExtractor


@pytest.fixture
def extractor(backbone_dir, monkeypatch):
    """Counts the photos that reach the backbone, and stops after `limit` of them."""
    monkeypatch.setattr("neighbourcap.data.extraction._SHARD_IMAGES", 8)
    extractor = RegionExtractor.from_backbone(str(backbone_dir), grid=2, pooled=True)
    extractor.seen, extractor.limit, run = [], 1000, extractor.run

    def counted(photos, device):
        if len(extractor.seen) >= extractor.limit:
            raise KeyboardInterrupt
        extractor.seen += photos
        return run(photos, device)

    extractor.run = counted
    return extractor


def test_extraction_resumes_and_shows_progress(extractor, toy_data, tmp_path, capsys):
    extractor.limit = 16
    with pytest.raises(KeyboardInterrupt):
        cache_features(toy_data["train"], extractor, tmp_path)
    extractor.limit = 1000
    for _ in range(2):
        split = cache_features(toy_data["train"], extractor, tmp_path)
        assert len(extractor.seen) == len(split) == 40
    assert "24/24" in capsys.readouterr().err
    (output,) = extractor.run([extractor.pixels(toy_data["train"][33]["image"])], torch.device("cpu"))
    assert split.regions(33) == pytest.approx(extractor.regions(output).numpy(), abs=2e-3)


def test_the_cache_follows_content_and_not_names(extractor, toy_dir, toy_data, tmp_path):
    cache_features(toy_data["train"], extractor, tmp_path / "cache")
    moved = shutil.copytree(toy_dir, tmp_path / "moved")
    shutil.copy(moved / "images/photo55.png", moved / "images/photo03.png")
    cache_features(neighbourcap.load_captions(moved)["train"], extractor, tmp_path / "cache")
    assert len(extractor.seen) == 41


def test_two_runs_at_once_split_the_work(extractor, toy_data, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: cache_features(toy_data["train"], extractor, tmp_path), range(2))
    assert len(extractor.seen) == len(first) == len(second) == 40


def cut_off(shard):
    shard.write_bytes(shard.read_bytes()[:200])


def nan_without_checksums(shard):
    put_nan(shard)
    shard.with_name("index.sqlite3").unlink()


@pytest.mark.parametrize(("damage", "lost"), [(cut_off, 8), (flip_bit, 1), (nan_without_checksums, 1)])
def test_what_a_damaged_shard_lost_is_extracted_again(extractor, toy_data, tmp_path, caplog, damage, lost):
    before = cache_features(toy_data["train"], extractor, tmp_path)
    expected = np.stack([before.regions(row) for row in range(40)])
    damage(shard := next(tmp_path.glob("*/shard-*.npy")))
    for _ in range(2):
        after = cache_features(toy_data["train"], extractor, tmp_path)
        np.testing.assert_allclose([after.regions(row) for row in range(40)], expected, atol=2e-3)
        assert len(extractor.seen) == 40 + lost
    assert caplog.text.count(shard.name) == 1
    with pytest.raises(NeighbourcapError, match=shard.name):
        [before.regions(row) for row in range(40)]


def test_a_damaged_index_is_named_and_is_made_again(extractor, toy_data, tmp_path):
    index = cache_features(toy_data["train"], extractor, tmp_path).cache.folder / "index.sqlite3"
    index.write_bytes(b"x" * index.stat().st_size)
    with pytest.raises(NeighbourcapError, match=r"index.sqlite3.*delete it"):
        cache_features(toy_data["train"], extractor, tmp_path)
    index.unlink()
    assert len(cache_features(toy_data["train"], extractor, tmp_path)) == len(extractor.seen) == 40


def test_a_broken_photo_is_named_and_skipped_or_refused(extractor, toy_dir, tmp_path, caplog):
    folder = shutil.copytree(toy_dir, tmp_path / "data")
    data, broken = neighbourcap.load_captions(folder)["train"], folder / "images/photo05.png"
    broken.write_bytes(broken.read_bytes()[:200])
    split = cache_features(data, extractor, tmp_path / "cache")
    assert split.table["image_id"][:] == [name for name in data["image_id"] if name != "photo05.png"]
    assert "photo05.png" in caplog.text
    assert "1 of 40 images" in caplog.text
    with pytest.raises(NeighbourcapError, match=r"photo05.png"):
        cache_features(data, extractor, tmp_path / "cache", strict=True)


def test_too_little_disk_is_found_before_any_work(extractor, toy_data, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=40 * 5 * 16 * 2 - 1))
    with pytest.raises(NeighbourcapError, match=r"40 images need .* --cache_dir"):
        cache_features(toy_data["train"], extractor, tmp_path)
    assert not extractor.seen


def test_the_cache_command_shows_and_prunes_but_spares_a_cache_in_use(extractor, toy_data, tmp_path, capsys):
    split = cache_features(toy_data["train"], extractor, tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["cache", "--cache_dir", str(tmp_path)]) == 0
    (cache,) = json.loads(capsys.readouterr().out)["caches"]
    assert cache["images"] == 40
    prune = ["cache", "prune", cache["id"], "--cache-dir", str(tmp_path)]
    assert main(prune) == 2
    assert "in use" in capsys.readouterr().err
    del split
    gc.collect()
    assert main(prune) == 0
    assert json.loads(capsys.readouterr().out)["caches"] == []
    assert (tmp_path / "notes.txt").exists()
