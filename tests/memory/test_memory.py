import json

import numpy as np
import pytest
from damage import drop_checksums, flip_bit, put_nan

from neighbourcap import NeighbourcapError, NeighbourMemory
from neighbourcap.memory.memory import Identity
from neighbourcap.photos.extractor import RegionExtractor
from neighbourcap.photos.feature_spec import FeatureSpec

SPEC = FeatureSpec(6, "a/backbone", "abc", {}, grid=4, pooled=True, objects=False)


@pytest.fixture(params=["faiss", "torch"], autouse=True)
def backend(request, monkeypatch):
    monkeypatch.setenv("NEIGHBOURCAP_SEARCH", request.param)


def images(count, seed=0):
    return (np.random.default_rng(seed).normal(size=(count, 17, 6)) + 3).astype(np.float16)


def build(folder, regions, metric="cosine", groups=None):
    empty = NeighbourMemory(RegionExtractor(SPEC), metric, 5)
    identities = [Identity(f"id{row}", f"digest{row}", groups and groups[row]) for row in range(len(regions))]
    entries = [
        empty.entry_of(image, [f"caption of {own.image_id}"], own)
        for image, own in zip(regions, identities, strict=True)
    ]
    return empty.extended(entries, len(entries), folder)


def keys_of(memory, regions):
    return np.stack([memory.key_of(image) for image in regions])


@pytest.mark.parametrize("metric", ["cosine", "l2"])
def test_search_equals_the_definition_of_the_distance(tmp_path, metric):
    stored, queries = images(200), images(30, seed=1)
    memory = build(tmp_path, stored, metric)
    ours, theirs = stored.astype(float), queries.astype(float)
    if metric == "l2":
        expected = np.linalg.norm(theirs[:, 1:].mean(1)[:, None] - ours[:, 1:].mean(1), axis=2)
    else:
        a, b = (part[:, 0] - ours[:, 0].mean(0) for part in (theirs, ours))
        expected = 1 - a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    rows, distances = memory.search(keys_of(memory, queries), 9)
    assert rows.tolist() == expected.argsort(1)[:, :9].tolist()
    np.testing.assert_allclose(distances, np.sort(expected)[:, :9], atol=1e-5)


def test_an_image_finds_neither_itself_nor_a_copy_nor_its_group(tmp_path):
    stored = images(60)
    stored[1] = stored[0]  # a copy under another name and digest
    stored[2:50] = stored[0] + images(48, seed=2) / 100 - 0.03  # more shots than one round of search fetches
    memory = build(tmp_path, stored, groups=["one", "copy"] + ["one"] * 48 + [None] * 10)
    key = keys_of(memory, stored[:1])
    assert memory.search(key, 2)[0].tolist() == [[0, 1]]
    assert set(memory.search(key, 5, [Identity("id0", "digest0")])[0][0]) <= set(range(2, 50))
    assert set(memory.search(key, 5, [Identity("id0", "digest0", "one")])[0][0]) <= set(range(50, 60))


@pytest.mark.parametrize("size", [0, 1, 2])
def test_a_small_memory_leaves_gaps(tmp_path, size):
    memory = build(tmp_path, images(size))
    rows, distances = memory.search(keys_of(memory, images(1, seed=3)), 4)
    assert sorted(rows[0, :size]) == list(range(size))
    assert rows[0, size:].tolist() == [-1] * (4 - size)
    assert np.isfinite(distances[0]).tolist() == [True] * size + [False] * (4 - size)


def test_an_entry_keeps_the_pooled_output_and_a_coarser_grid(tmp_path):
    (image,) = images(1)
    kept = build(tmp_path, [image])[0].regions
    assert kept[0].tolist() == image[0].tolist()
    np.testing.assert_allclose(kept[2], image[1:].reshape(4, 4, 6)[:2, 2:].astype(float).mean((0, 1)), atol=2e-3)


def test_saving_survives_its_source_and_drops_old_segments(tmp_path):
    memory = build(tmp_path / "first", images(5))
    for file in (tmp_path / "first").iterdir():
        file.unlink()
    build(tmp_path / "second", images(3, seed=1)).save(tmp_path / "second")
    memory.save(tmp_path / "second")
    loaded = NeighbourMemory.load(tmp_path / "second")
    loaded.save(tmp_path / "second")  # over the files that it has mapped
    assert [entry.captions for entry in loaded] == [[f"caption of id{row}"] for row in range(5)]
    assert loaded[4].regions.tolist() == memory[4].regions.tolist()
    assert len(list((tmp_path / "second").glob("segment-*"))) == 3


@pytest.mark.parametrize("pattern", ["*.keys.npy", "*.regions.npy", "*.parquet", "manifest.json"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_cut_off_file_is_named(tmp_path, pattern, kept):
    build(tmp_path, images(20)).save(tmp_path)
    (file,) = tmp_path.glob(pattern)
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(NeighbourcapError, match=file.name):
        NeighbourMemory.load(tmp_path)


def read_all(folder):
    memory = NeighbourMemory.load(folder)
    return memory.search(keys_of(memory, images(1)), 1), list(memory)


@pytest.mark.parametrize("pattern", ["*.keys.npy", "*.regions.npy", "*.parquet"])
@pytest.mark.parametrize("has_checksums", [True, False])
def test_one_changed_bit_is_found(tmp_path, pattern, has_checksums):
    build(tmp_path, images(20)).save(tmp_path)
    if not has_checksums:
        drop_checksums(tmp_path)
    read_all(tmp_path)
    (file,) = tmp_path.glob(pattern)
    flip_bit(file, file.read_bytes().index(b"caption of") if file.suffix == ".parquet" else -4)
    with pytest.raises(NeighbourcapError, match=file.name):
        read_all(tmp_path)


@pytest.mark.parametrize("pattern", ["*.keys.npy", "*.regions.npy"])
def test_a_nan_is_found_in_a_large_memory_without_checksums(tmp_path, pattern, monkeypatch):
    monkeypatch.setattr("neighbourcap.memory.segment._QUICKLY_READ_ENTRIES", 10)
    build(tmp_path, images(20)).save(tmp_path)
    drop_checksums(tmp_path)
    (file,) = tmp_path.glob(pattern)
    put_nan(file)
    with pytest.raises(NeighbourcapError, match=f"{file.name} is damaged: it holds a NaN"):
        read_all(tmp_path)


def test_only_the_blocks_that_are_read_are_checked_and_a_copy_reads_all(tmp_path, monkeypatch):
    monkeypatch.setattr("neighbourcap.memory.mapped._BLOCK_BYTES", 256)
    build(tmp_path / "memory", images(50)).save(tmp_path / "memory")
    flip_bit(next(tmp_path.glob("memory/*.regions.npy")))
    memory = NeighbourMemory.load(tmp_path / "memory")
    assert memory[40].image_id == "id40"
    for use in (lambda: memory[49], lambda: memory.save(tmp_path / "copy")):
        with pytest.raises(NeighbourcapError, match=r"regions.npy is damaged"):
            use()


def test_saving_mends_a_damaged_copy(tmp_path):
    memory = build(tmp_path / "first", images(5))
    memory.save(tmp_path / "copy")
    flip_bit(next(tmp_path.glob("copy/*.keys.npy")))
    memory.save(tmp_path / "copy")
    assert NeighbourMemory.load(tmp_path / "copy")[4].key.tolist() == memory[4].key.tolist()


def test_a_nan_is_not_stored(tmp_path):
    with pytest.raises(NeighbourcapError, match="regions of id0 hold a NaN"):
        build(tmp_path, images(1) * np.nan)


def test_a_pickle_is_refused(tmp_path):
    build(tmp_path, images(2)).save(tmp_path)
    np.save(next(tmp_path.glob("*.keys.npy")), np.array([{}], dtype=object), allow_pickle=True)
    with pytest.raises(NeighbourcapError, match=r"keys.npy is missing, damaged"):
        NeighbourMemory.load(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"), [({"format_version": 99}, "format 99"), ({"segments": ["../x"]}, "isn't the name")]
)
def test_a_newer_or_wrong_manifest_is_refused(tmp_path, change, message):
    build(tmp_path, images(2)).save(tmp_path)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(NeighbourcapError, match=message):
        NeighbourMemory.load(tmp_path)


def test_csls_equals_its_definition(tmp_path):
    stored, queries = images(45), images(30, seed=1)
    memory = build(tmp_path, stored, "csls")
    a, b = (part[:, 0].astype(float) - stored[:, 0].astype(float).mean(0) for part in (queries, stored))
    a, b = (part / np.linalg.norm(part, axis=1, keepdims=True) for part in (a, b))
    crowding = np.sort(b @ b.T)[:, -11:-1].mean(1)
    expected = np.argsort(crowding - 2 * a @ b.T)[:, :9]
    assert memory.search(keys_of(memory, queries), 9)[0].tolist() == expected.tolist()
    assert expected.tolist() != np.argsort(-a @ b.T)[:, :9].tolist()


def test_familiarity_is_even_for_photos_like_the_entries_and_zero_far_from_them(tmp_path):
    memory = build(tmp_path, images(400), "l2")
    like, unlike = (memory.search(keys_of(memory, images(400, seed=1) + shift), 1)[1][:, 0] for shift in (0, 2))
    assert np.quantile(memory.familiarity(like), [0.25, 0.5, 0.75]) == pytest.approx([0.25, 0.5, 0.75], abs=0.1)
    assert memory.familiarity(unlike).max() == 0
    assert memory.familiarity(np.zeros(1)) == 1


def test_a_memory_of_one_photo_is_familiar_with_that_photo_only(tmp_path):
    memory = build(tmp_path, images(1))
    distances = memory.search(keys_of(memory, images(2)), 1)[1][:, 0]
    assert memory.familiarity(distances).tolist() == [1, 0]
