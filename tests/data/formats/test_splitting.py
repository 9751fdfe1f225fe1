import pytest
from caption_layouts import as_csv, photo, read, read_ids, write, write_photos

from neighbourcap.errors import DataError

NAMES = [f"{number:02}.png" for number in range(30)]


def table(folder, names, **columns):
    write_photos(folder, names)
    rows = zip(names, ["A photo"] * len(names), *columns.values(), strict=True)
    return write(folder / "c.csv", as_csv([["image", "caption", *columns], *rows]))


def sizes(ids):
    return [len(members) for members in ids.values()]


@pytest.mark.parametrize(("count", "expected"), [(1, [1]), (2, [1, 1]), (3, [1, 1, 1]), (30, [24, 3, 3])])
def test_sizes(tmp_path, count, expected):
    ids = read_ids(table(tmp_path, NAMES[:count]))
    assert "train" in ids
    assert sizes(ids) == expected


def test_the_seed_decides_and_the_order_of_rows_does_not(tmp_path):
    first = read_ids(table(tmp_path, NAMES))
    assert read_ids(table(tmp_path, NAMES[::-1])) == first
    assert read_ids(tmp_path, split_seed=1) != first


def test_validation_is_carved_from_train_alone(tmp_path):
    ids = read_ids(table(tmp_path, NAMES, split=["Train"] * 20 + ["TEST"] * 10))
    assert sizes(ids) == [18, 2, 10]
    assert ids["test"] == NAMES[20:]
    assert sizes(read_ids(tmp_path, resplit=True)) == [24, 3, 3]


@pytest.mark.parametrize("seed", range(5))
def test_copies_and_groups_stay_together(tmp_path, seed):
    # Each three are linked: the first two by their group, the last two by their content.
    table(tmp_path, NAMES, item=[f"item {n // 3}" if n % 3 < 2 else "" for n in range(30)])
    for number in range(2, 30, 3):
        write(tmp_path / NAMES[number], photo(NAMES[number - 1]))
    ids = read_ids(tmp_path, group_column="item", split_seed=seed)
    assert [len({int(name[:2]) // 3 for name in members}) for members in ids.values()] == [8, 1, 1]


def test_a_large_group_stays_in_training(tmp_path):
    table(tmp_path, NAMES, item=["big"] * 25 + ["small"] * 5)
    assert sizes(read_ids(tmp_path, group_column="item")) == [25, 5]


def test_conflicts_in_the_source_are_named(tmp_path):
    table(tmp_path, ["a.png", "b.png", "b.png"], split=["train", "train", "val"], item=["x"] * 3)
    assert read_ids(tmp_path) == {"train": ["a.png"], "validation": ["b.png"]}
    problems = read(tmp_path, group_column="item")[1]
    assert [problem.split(": ")[1] for problem in problems] == ["image in two splits", "group in two splits"]


def test_an_unknown_split_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"line 3: unknown split 'tset'.*--resplit"):
        read(table(tmp_path, NAMES[:2], split=["train", "tset"]))


def test_folders_give_splits_unless_they_are_subjects(tmp_path):
    assert read_ids(table(tmp_path, ["train/a.png", "val/b.png"])) == {"train": ["a.png"], "validation": ["b.png"]}
    assert sizes(read_ids(table(tmp_path, ["train/a.png", "car/b.png", "ship/c.png"]), strict=True)) == [1, 1, 1]
