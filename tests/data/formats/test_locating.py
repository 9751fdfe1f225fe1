import pytest
from caption_layouts import as_csv, read, read_captions, read_ids, write, write_photos

from neighbourcap.errors import DataError


@pytest.fixture
def folder(tmp_path):
    write_photos(tmp_path, ["data/ok.png", "data/cats/1.png", "data/dogs/1.png", "data/UP.PNG", "data-private/x.png"])
    return tmp_path / "data"


def naming(folder, *names):
    write(folder / "c.csv", as_csv([("image", "caption"), *((name, "A photo") for name in ("ok.png", *names))]))
    return folder


@pytest.mark.parametrize("name", ["../data-private/x.png", "cats\\..\\..\\data-private\\x.png", "{}-private/x.png"])
def test_paths_leave_the_folder_only_when_allowed(folder, name):
    captions, problems = read_captions(naming(folder, name.format(folder)))
    assert list(captions) == ["ok.png"]
    assert "line 3: path outside the data's folder" in problems[0]
    assert "x.png" in read_captions(folder, allow_outside_paths=True)[0]
    assert "x.png" in read_captions(folder, image_dir=folder.parent / "data-private")[0]


@pytest.mark.parametrize("name", ["up.png", "UP", "C:\\Users\\me\\set\\UP.PNG", "{}/UP.PNG"])
def test_other_spellings_find_the_file(folder, name):
    assert "UP.PNG" in read_captions(naming(folder, name.format(folder)), strict=True)[0]


def test_a_namesake_is_never_taken(folder):
    captions, problems = read_captions(naming(folder, "1.png", "birds/1.png", "birds/UP.PNG"))
    assert list(captions) == ["ok.png"]
    assert [problem.split(": ")[1] for problem in problems] == ["ambiguous image", "missing image", "missing image"]


def test_metadata_means_the_photos_of_its_own_folder(folder):
    write(folder / "cats/metadata.csv", "file_name,text\n1.png,A cat\nok.png,Another\n")
    assert read_captions(folder) == ({"1.png": ["A cat"]}, ["cats/metadata.csv, line 3: missing image: ok.png"])


def test_ids_are_paths_where_names_repeat(folder):
    ids = read_ids(naming(folder, "cats/1.png", "dogs/1.png"))
    assert sorted(name for names in ids.values() for name in names) == ["cats/1.png", "dogs/1.png", "ok.png"]


def test_linked_folders_are_followed_and_loops_end(folder):
    (folder / "linked").symlink_to(folder.parent / "data-private")
    (folder / "cats/loop").symlink_to(folder)
    assert "x.png" in read_captions(naming(folder, "x.png"), strict=True)[0]


def test_two_files_for_the_same_images_are_refused(folder):
    write(naming(folder) / "old.jsonl", '{"image": "ok.png", "caption": "Old"}\n')
    with pytest.raises(DataError, match=r"c\.csv and old\.jsonl both describe ok\.png"):
        read(folder)


def test_unrelated_files_are_left_alone(folder):
    write(naming(folder) / "labels.csv", "image,label\nok.png,cat\n")
    write(folder / "settings.json", "{// ours\n}")
    write(folder / "notes.txt", "Taken in May, mostly.\n")
    assert read_captions(folder) == ({"ok.png": ["A photo"]}, [])


def test_sidecars_name_what_has_no_partner(tmp_path):
    write_photos(tmp_path, ["a.PNG", "b.png", "c.png"])
    for name, text in {"a.txt": "One\n\nTwo\n", "b.png.txt": "", "d.txt": "Lost", "README.txt": "Ours"}.items():
        write(tmp_path / name, text)
    captions, problems = read_captions(tmp_path)
    assert captions == {"a.PNG": ["One", "Two"]}
    assert sorted(problem.split(": ")[:2] for problem in problems) == [
        ["b.png.txt, line 1", "empty caption"],
        ["c.png", "image without caption"],
        ["d.txt, line 1", "missing image"],
    ]
