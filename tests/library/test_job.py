import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from neighbourcap.errors import DataError, ImageError, SettingError, StorageError
from neighbourcap.library.job import Counts, Job
from neighbourcap.photos.extractor import RegionExtractor
from neighbourcap.photos.feature_spec import FeatureSpec


def test_each_photo_is_captioned_once_in_batches(captioner, photos):
    (photos / "4.png").rename(photos / "4.JPG")
    (photos / "notes.txt").write_text("no photo")
    (photos / "loop").symlink_to(photos.absolute())
    batches = []
    counts = Job([photos, photos.absolute() / "0.png"], batch_size=2, on_rows=batches.append).run(captioner)
    assert counts == Counts(captioned=5)
    assert [len(batch) for batch in batches] == [2, 2, 1]
    assert batches[2][0].items() >= {"path": "photos/4.JPG", "image_id": "4", "caption": "value 4"}.items()


class Notes(list):
    """A sink of one's own."""

    def holds(self, item):
        return item.file.name in dict(self)

    def store(self, results):
        self.extend((item.file.name, row["caption"]) for item, row in results)


def test_each_sink_gets_only_what_it_lacks(captioner, photos):
    Job([photos / "0.png", photos / "1.png"], output="out.jsonl").run(captioner)
    notes = Notes([("1.png", "mine"), ("2.png", "mine")])
    assert Job([photos], output="out.jsonl", sinks=[notes]).run(captioner) == Counts(4, already_done=1)
    assert [caption for _, caption in notes] == ["mine", "mine", "value 0", "value 3", "value 4"]
    assert [json.loads(line)["image_id"] for line in Path("out.jsonl").read_text().splitlines()] == list("01234")


def test_bad_inputs_are_named_skipped_and_tried_again(captioner, photos, caplog):
    good = (photos / "1.png").read_bytes()
    (photos / "1.png").write_bytes(good[:20])
    (photos / "dangling.jpg").symlink_to("nowhere")
    assert Job([photos, "missing.jpg"], output="out.csv").run(captioner) == Counts(captioned=4, skipped=3)
    assert all(name in caplog.text for name in ("1.png", "dangling.jpg", "missing.jpg"))
    (photos / "1.png").write_bytes(good)
    assert Job([photos], output="out.csv").run(captioner) == Counts(captioned=1, already_done=4, skipped=1)


def test_strict_refuses_a_bad_input(captioner, photos):
    (photos / "1.png").write_text("damaged")
    with pytest.raises(ImageError, match=r"1\.png"):
        Job([photos], strict=True).run(captioner)


def test_the_model_can_skip_an_input_or_stop_the_job(captioner, photos, caplog):
    def prepare(content):
        raise SettingError("It takes regions.") if np.asarray(content).any() else ImageError("Too narrow.")

    captioner.reader.prepare = prepare
    with pytest.raises(SettingError, match=r"1\.png: It takes regions"):
        Job([photos]).run(captioner)
    assert "0.png: Too narrow" in caplog.text


@pytest.mark.parametrize(("path", "message"), [("nowhere", "No such file"), ("empty", "no photos")])
def test_nothing_to_caption_is_refused(captioner, photos, path, message):
    Path("empty").mkdir()
    with pytest.raises(DataError, match=message):
        Job([path]).run(captioner)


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

    captioner.writer.after_batch = unplug
    with pytest.raises(StorageError, match="drive"):
        Job(paths, output="out.jsonl", batch_size=2).run(captioner)
    Path("unplugged").replace(photos)
    captioner.writer.after_batch = lambda: None
    assert Job(paths, output="out.jsonl").run(captioner) == Counts(captioned=3, already_done=2)


def test_one_photo_deleted_meanwhile_is_only_skipped(captioner, photos):
    captioner.writer.after_batch = lambda: (photos / "3.png").unlink(missing_ok=True)
    assert Job([photos], batch_size=2).run(captioner) == Counts(captioned=4, skipped=1)


def test_a_long_run_of_unreachable_files_stops_the_job_but_damaged_ones_do_not(captioner, photos):
    for number in range(120):
        (photos / f"damaged{number}.jpg").write_text("damaged")
    assert Job([photos]).run(captioner) == Counts(captioned=5, skipped=120)
    for number in range(120):
        (photos / f"link{number}.jpg").symlink_to(f"../drive/{number}.jpg")
    with pytest.raises(StorageError, match="100 files in a row"):
        Job([photos]).run(captioner)


def test_region_files_give_coco_results_with_integer_ids(captioner, photos):
    part = captioner.reader.main
    part.memory, part.keywords, part.extractor = None, None, RegionExtractor(FeatureSpec(4))
    with pytest.raises(SettingError, match="trained on precomputed regions"):
        Job([photos]).run(captioner)
    np.save(photos / "COCO_test2014_000000000001.npy", np.full((10, 4), 11.0))
    blob = base64.b64encode(np.full((10, 4), 12, np.float32).tobytes()).decode()
    (photos / "test.tsv").write_text(f"42\t640\t480\t10\t{blob}\t{blob}\n")
    rows = []
    Job([photos], output="out.json", on_rows=rows.extend).run(captioner)
    assert rows[1]["path"] == "photos/test.tsv#42"
    assert json.loads(Path("out.json").read_text()) == [
        {"image_id": 1, "caption": "value 11"},
        {"image_id": 42, "caption": "value 12"},
    ]


def test_namesakes_are_kept_apart_or_reported(captioner, photos, caplog):
    shutil.copytree(photos, "more")
    assert Job([photos, "more"], output="out.csv").run(captioner) == Counts(captioned=10)
    assert Job([photos, "more"], output="out.json").run(captioner) == Counts(captioned=5, skipped=5)
    assert Job([photos, "more"], output="out.json").run(captioner) == Counts(already_done=5, skipped=5)
    assert "more/0.png has the id '0' of an earlier file" in caplog.text
