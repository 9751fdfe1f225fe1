import base64
import pickle
import tracemalloc

import numpy as np
import pytest

from neighbourcap.errors import DataError, ImageError
from neighbourcap.photos.region_files import index_region_files, read_regions

REGIONS = {
    image_id: np.random.default_rng(count).normal(size=(count, 16)).astype(np.float32)
    for image_id, count in [("42", 10), ("7", 100), ("café", 36)]
}


def row(image_id, regions, cell="{}", extra=()):
    boxes = np.ones((len(regions), 4), np.float32)
    blobs = [cell.format(base64.b64encode(array.tobytes()).decode()) for array in (boxes, regions)]
    return "\t".join([image_id, "640", "480", *extra, str(len(regions)), *blobs]) + "\n"


def table(**options):
    return "".join(row(image_id, regions, **options) for image_id, regions in REGIONS.items())


def assert_holds_regions(path):
    index = index_region_files(path)
    assert index.keys() == REGIONS.keys()
    for image_id, locator in index.items():
        np.testing.assert_array_equal(read_regions(locator), REGIONS[image_id], strict=True)


@pytest.mark.parametrize(
    "text",
    [
        table(),
        table().rstrip(),
        "\ufeff" + table().replace("\n", "\r\n\r\n"),
        "image_id\timage_w\timage_h\tnum_boxes\tboxes\tfeatures\n" + table(),
        table(cell="b'{}'"),
        table(cell='"{}"'),
        table(extra=["b2JqZWN0cw=="] * 4),
        table() + table(),
    ],
    ids=["plain", "no last break", "Windows", "header", "Python 3 bytes", "quoted", "more columns", "repeated"],
)
def test_bottom_up_files(tmp_path, text):
    (tmp_path / "a#1.tsv").write_bytes(text.encode())
    assert_holds_regions(tmp_path / "a#1.tsv")


def test_a_folder_of_every_kind_beside_other_files(tmp_path):
    (tmp_path / "val").mkdir()
    (tmp_path / "val" / "loop").symlink_to(tmp_path)
    (tmp_path / "train.tsv.0").write_text(row("42", REGIONS["42"]))
    np.save(tmp_path / "val" / "7.npy", REGIONS["7"].astype(np.float64)[None])
    np.savez_compressed(tmp_path / "café.npz", bbox=np.ones((36, 4)), x=REGIONS["café"], info=np.array({}))
    (tmp_path / "captions.tsv").write_text("42\ta dog\n")
    (tmp_path / "._7.npy").write_bytes(b"\0\5\26\7")
    assert_holds_regions(tmp_path)


def test_one_id_with_two_contents_is_refused(tmp_path):
    (tmp_path / "a.tsv").write_text(row("42", REGIONS["42"]))
    np.save(tmp_path / "42.npy", REGIONS["7"])
    with pytest.raises(DataError, match=r"'42' has different regions in .*42\.npy and .*a\.tsv"):
        index_region_files(tmp_path)


@pytest.mark.parametrize("name", ["missing", "captions.tsv", "."])
def test_a_path_without_regions_is_refused(tmp_path, name):
    (tmp_path / "captions.tsv").write_text("42\ta dog\n")
    with pytest.raises(DataError, match="no region"):
        index_region_files(tmp_path / name)


@pytest.mark.parametrize(
    ("last_row", "cause"),
    [
        (row("9", REGIONS["42"])[:-10], "cut off"),
        (row("9", REGIONS["42"])[:30], "cut off"),
        (row("9", REGIONS["42"])[:30] + row("10", REGIONS["42"]), "cut off"),
        (row("9", REGIONS["42"])[:-30] + row("10", REGIONS["42"]), "cut off"),
        (row("9", REGIONS["42"]).replace("\t10\t", "\t7\t"), "7 boxes"),
        (row("9", REGIONS["42"] * np.inf), "NaN or infinite"),
    ],
    ids=["in features", "in boxes", "boxes run on", "features run on", "count", "infinite"],
)
def test_a_damaged_row_is_named_and_spares_the_others(tmp_path, last_row, cause):
    (tmp_path / "a.tsv").write_bytes((table() + last_row).encode())
    index = index_region_files(tmp_path)
    assert read_regions(index["7"]).shape == (100, 16)
    with pytest.raises(ImageError, match=rf"a\.tsv \(id 9.*{cause}"):
        read_regions(index["9"])


def test_rows_that_end_in_cr_alone_are_not_read_as_one(tmp_path):
    (tmp_path / "a.tsv").write_bytes(table().replace("\n", "\r").encode())
    with pytest.raises(DataError, match="CR alone"):
        index_region_files(tmp_path)


def test_a_changed_file_never_gives_another_images_regions(tmp_path):
    (tmp_path / "a.tsv").write_text(row("42", REGIONS["42"]))
    locator = index_region_files(tmp_path)["42"]
    (tmp_path / "a.tsv").write_text(row("43", REGIONS["42"]))
    with pytest.raises(ImageError, match="changed"):
        read_regions(locator)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"feat": np.ones(8)}, "shape"),
        ({"feat": np.ones((0, 8))}, "shape"),
        ({"feat": np.ones((64, 7, 7))}, "shape"),
        ({"feat": np.ones((2, 8), np.uint8)}, "floating-point"),
        ({"feat": np.full((2, 8), 1e300)}, "infinite"),
        ({"a": np.ones((2, 8)), "b": np.ones((2, 8))}, "Name the one"),
    ],
)
def test_unfit_arrays_are_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "1.npz", **arrays)
    with pytest.raises(ImageError, match=rf"1\.npz: .*{cause}"):
        read_regions(tmp_path / "1.npz")


@pytest.mark.parametrize(("name", "save"), [("1.npy", np.save), ("1.npz", np.savez_compressed)])
def test_cut_off_arrays_are_refused(tmp_path, name, save):
    save(tmp_path / name, REGIONS["42"])
    content = (tmp_path / name).read_bytes()
    for length in range(0, len(content), 37):
        (tmp_path / name).write_bytes(content[:length])
        with pytest.raises(ImageError, match=name):
            read_regions(tmp_path / name)


def test_an_archive_is_measured_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr("neighbourcap.photos.region_files.MAX_ARRAY_BYTES", 2**20)
    np.savez_compressed(tmp_path / "1.npz", feat=np.zeros((100, 2048)))
    with pytest.raises(ImageError, match="limit of 1 MiB"):
        read_regions(tmp_path / "1.npz")


def test_pickles_are_never_loaded(tmp_path):
    class LeavesAMark:
        def __reduce__(self):
            return (tmp_path / "mark").touch, ()

    np.save(tmp_path / "1.npy", np.array([LeavesAMark()]))
    np.savez(tmp_path / "2.npz", feat=np.array([LeavesAMark()]))
    (tmp_path / "3.npy").write_bytes(pickle.dumps(LeavesAMark()))
    for name in ("1.npy", "2.npz", "3.npy"):
        with pytest.raises(ImageError, match="pickle"):
            read_regions(tmp_path / name)
    assert not (tmp_path / "mark").exists()


def test_indexing_does_not_hold_the_features(tmp_path):
    rest_of_row = row("", np.ones((36, 512), np.float32))
    (tmp_path / "a.tsv").write_text("".join(f"{number}{rest_of_row}" for number in range(200)))
    tracemalloc.start()
    try:
        assert len(index_region_files(tmp_path)) == 200
        assert tracemalloc.get_traced_memory()[1] < (tmp_path / "a.tsv").stat().st_size / 5
    finally:
        tracemalloc.stop()
