import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from neighbourcap.errors import DataError, ImageError, SettingError, StorageError
from neighbourcap.library.job import Counts, caption_files


def test_each_photo_is_captioned_once_in_batches(captioner, photos):
    (photos / "4.png").rename(photos / "4.JPG")
    (photos / "notes.txt").write_text("no photo")
    (photos / "loop").symlink_to(photos.absolute())
    batches = []
    counts = caption_files(captioner, [photos, photos.absolute() / "0.png"], batch_size=2, on_rows=batches.append)
    assert counts == Counts(captioned=5)
    assert [len(batch) for batch in batches] == [2, 2, 1]
    assert batches[2] == [{"path": "photos/4.JPG", "image_id": "4", "caption": "value 4"}]


class Notes(list):
    """A sink of one's own."""

    def holds(self, item):
        return item.file.name in dict(self)

    def store(self, results):
        self.extend((item.file.name, row["caption"]) for item, row in results)


def test_each_sink_gets_only_what_it_lacks(captioner, photos):
    caption_files(captioner, [photos / "0.png", photos / "1.png"], output="out.jsonl")
    notes = Notes([("1.png", "mine"), ("2.png", "mine")])
    assert caption_files(captioner, [photos], output="out.jsonl", sinks=[notes]) == Counts(4, already_done=1)
    assert [caption for _, caption in notes] == ["mine", "mine", "value 0", "value 3", "value 4"]
    assert [json.loads(line)["image_id"] for line in Path("out.jsonl").read_text().splitlines()] == list("01234")


def test_bad_inputs_are_named_skipped_and_tried_again(captioner, photos, caplog):
    good = (photos / "1.png").read_bytes()
    (photos / "1.png").write_bytes(good[:20])
    (photos / "dangling.jpg").symlink_to("nowhere")
    assert caption_files(captioner, [photos, "missing.jpg"], output="out.csv") == Counts(captioned=4, skipped=3)
    assert all(name in caplog.text for name in ("1.png", "dangling.jpg", "missing.jpg"))
    (photos / "1.png").write_bytes(good)
    assert caption_files(captioner, [photos], output="out.csv") == Counts(captioned=1, already_done=4, skipped=1)


def test_strict_refuses_a_bad_input(captioner, photos):
    (photos / "1.png").write_text("damaged")
    with pytest.raises(ImageError, match=r"1\.png"):
        caption_files(captioner, [photos], strict=True)


def test_the_model_can_skip_an_input_or_stop_the_job(captioner, photos, caplog):
    errors = iter([ImageError("Too narrow."), SettingError("It takes regions.")])

    def prepare(content):
        raise next(errors)

    captioner.prepare = prepare
    with pytest.raises(SettingError, match=r"1\.png: It takes regions"):
        caption_files(captioner, [photos])
    assert "0.png: Too narrow" in caplog.text


@pytest.mark.parametrize(("path", "message"), [("nowhere", "No such file"), ("empty", "no photos")])
def test_nothing_to_caption_is_refused(captioner, photos, path, message):
    Path("empty").mkdir()
    with pytest.raises(DataError, match=message):
        caption_files(captioner, [path])


@pytest.mark.parametrize("given", ["folder", "files", "links"])
@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_drive_that_goes_stops_the_job_which_continues_later(captioner, photos, given, leaves_mount_point):
    Path("links").mkdir()
    for photo in photos.iterdir():
        Path("links", photo.name).symlink_to(photo.absolute())
    paths = {"folder": [photos], "files": sorted(photos.iterdir()), "links": ["links"]}[given]

    def unplug():
        photos.rename("unplugged")
        if leaves_mount_point:
            photos.mkdir()

    captioner.after_batch = unplug
    with pytest.raises(StorageError, match="drive"):
        caption_files(captioner, paths, output="out.jsonl", batch_size=2)
    Path("unplugged").replace(photos)
    captioner.after_batch = lambda: None
    assert caption_files(captioner, paths, output="out.jsonl") == Counts(captioned=3, already_done=2)


def test_one_photo_deleted_meanwhile_is_only_skipped(captioner, photos):
    captioner.after_batch = lambda: (photos / "3.png").unlink(missing_ok=True)
    assert caption_files(captioner, [photos], batch_size=2) == Counts(captioned=4, skipped=1)


def test_a_long_run_of_unreachable_files_stops_the_job_but_damaged_ones_do_not(captioner, photos):
    for number in range(120):
        (photos / f"damaged{number}.jpg").write_text("damaged")
    assert caption_files(captioner, [photos]) == Counts(captioned=5, skipped=120)
    for number in range(120):
        (photos / f"link{number}.jpg").symlink_to(f"../drive/{number}.jpg")
    with pytest.raises(StorageError, match="100 files in a row"):
        caption_files(captioner, [photos])


def test_region_files_give_coco_results_with_integer_ids(captioner, photos):
    captioner.takes_photos = False
    with pytest.raises(SettingError, match="trained on precomputed regions"):
        caption_files(captioner, [photos])
    np.save(photos / "COCO_test2014_000000000001.npy", np.full((10, 8), 11.0))
    blob = base64.b64encode(np.full((10, 4), 12, np.float32).tobytes()).decode()
    (photos / "test.tsv").write_text(f"42\t640\t480\t10\t{blob}\t{blob}\n")
    rows = []
    caption_files(captioner, [photos], output="out.json", on_rows=rows.extend)
    assert rows[1]["path"] == "photos/test.tsv#42"
    assert json.loads(Path("out.json").read_text()) == [
        {"image_id": 1, "caption": "value 11"},
        {"image_id": 42, "caption": "value 12"},
    ]


def test_namesakes_are_kept_apart_or_reported(captioner, photos, caplog):
    shutil.copytree(photos, "more")
    assert caption_files(captioner, [photos, "more"], output="out.csv") == Counts(captioned=10)
    assert caption_files(captioner, [photos, "more"], output="out.json") == Counts(captioned=5, skipped=5)
    assert caption_files(captioner, [photos, "more"], output="out.json") == Counts(already_done=5, skipped=5)
    assert "more/0.png has the id '0' of an earlier file" in caplog.text
