import numpy as np
import pytest
from damage import drop_checksums, flip_bit

from neighbourcap import NeighbourcapError, NeighbourMemory, remove_from_memory
from neighbourcap.memory.memory import Identity
from neighbourcap.photos.extractor import RegionExtractor
from neighbourcap.photos.feature_spec import FeatureSpec

WIDTH = 32


@pytest.fixture(autouse=True)
def low_threshold(monkeypatch):
    pytest.importorskip("faiss")
    monkeypatch.setenv("NEIGHBOURCAP_SEARCH", "faiss")
    monkeypatch.setattr("neighbourcap.memory.approximate.APPROXIMATE_FROM", 1000)


def keys(count, seed):
    centres, rng = np.random.default_rng(0).normal(size=(60, WIDTH)), np.random.default_rng(seed)
    return (2 + centres[rng.integers(60, size=count)] + 0.6 * rng.normal(size=(count, WIDTH))).astype(np.float32)


def grown(folder, count, memory=None, **settings):
    memory = memory or NeighbourMemory(
        RegionExtractor(FeatureSpec(WIDTH)), **{"metric": "cosine"} | settings, num_regions=1
    )
    rows = enumerate(keys(count, len(memory) + 1), start=len(memory))
    entries = [memory.entry_of(key[None], ["a caption"], Identity(f"id{row}")) for row, key in rows]
    memory.extended(entries, count, folder).save(folder)
    return NeighbourMemory.load(folder)


@pytest.mark.parametrize("metric", ["cosine", "l2"])
def test_a_large_memory_is_searched_approximately_and_well(tmp_path, metric):
    large, exact = grown(tmp_path / "a", 3000, metric=metric), grown(tmp_path / "b", 3000, metric=metric, exact=True)
    assert [memory.info()["search"] for memory in (large, exact, grown(tmp_path / "c", 999))] == [
        "approximate",
        "exact",
        "exact",
    ]
    (rows, distances), (true_rows, true_distances) = (memory.search(keys(100, 0), 10) for memory in (large, exact))
    assert np.mean([len({*a} & {*b}) for a, b in zip(rows, true_rows, strict=True)]) >= 9.5
    np.testing.assert_allclose(distances[:, 0], true_distances[:, 0], rtol=0.1)
    assert sorted(large.search(keys(1, 0), 3000)[0][0]) == list(range(3000)), "more than the probed lists hold"


def test_an_edit_encodes_only_what_it_writes_until_the_memory_has_grown_fourfold(tmp_path):
    first = grown(tmp_path, 1000)
    before = {file: file.stat().st_mtime_ns for file in tmp_path.glob("segment-*")}
    second = grown(tmp_path, 5, first)
    assert {file: file.stat().st_mtime_ns for file in before} == before
    assert second.search(second[1003].key[None], 1)[0].tolist() == [[1003]]
    third = remove_from_memory(tmp_path, "id7")
    assert third.info()["search"] == "approximate"
    assert third[third.search(second[1003].key[None], 1)[0].item()].image_id == "id1003"
    assert third.codes.name == first.codes.name != grown(tmp_path, 3100, third).codes.name
    assert len(list(tmp_path.glob("*.quantiser.*"))) == 1


def test_without_faiss_the_same_files_are_searched_exactly(tmp_path, monkeypatch):
    grown(tmp_path, 1000)
    monkeypatch.setenv("NEIGHBOURCAP_SEARCH", "torch")
    memory = NeighbourMemory.load(tmp_path)
    assert memory.info()["search"] == "exact"
    assert memory.search(memory[5].key[None], 1)[0].tolist() == [[5]]


@pytest.mark.parametrize("pattern", ["*.quantiser.*", "*.codes-*"])
def test_a_cut_off_index_is_named(tmp_path, pattern):
    grown(tmp_path, 1000)
    (file,) = tmp_path.glob(pattern)
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(NeighbourcapError, match=file.name):
        NeighbourMemory.load(tmp_path)


@pytest.mark.parametrize("pattern", ["*.quantiser.*", "*.codes-*", "*.keys.npy"])
def test_one_changed_bit_in_what_a_search_reads_is_named(tmp_path, pattern):
    last = np.array(grown(tmp_path, 3000)[2999].key[None])
    (file,) = tmp_path.glob(pattern)
    flip_bit(file)
    with pytest.raises(NeighbourcapError, match=file.name):
        NeighbourMemory.load(tmp_path).search(last, 1)


def test_an_index_without_checksums_is_searched_and_extended(tmp_path):
    grown(tmp_path, 1000)
    drop_checksums(tmp_path)
    memory = grown(tmp_path, 5, NeighbourMemory.load(tmp_path))
    assert memory.info()["search"] == "approximate"
    assert memory.search(memory[7].key[None], 1)[0].tolist() == [[7]]
