import shutil
from pathlib import Path

import pytest
from PIL import Image

import neighbourcap
from neighbourcap.captioning.writers.base import WRITERS
from neighbourcap.models.modeling_base import CaptionModel


class Measurer(neighbourcap.Writer):
    is_slow, calls = True, 0

    @classmethod
    def load(cls, model, options):
        return cls() if model == "measurer" else None

    def prepare(self, photo):
        return photo

    def write(self, readings, settings):
        Measurer.calls += len(readings)
        widths = [Image.open(reading.image.photo).width for reading in readings]
        return [[neighbourcap.Draft(f"A curtain on a rail of {width} pixels.")] for width in widths]


@pytest.fixture
def measurer(monkeypatch, model_dir, tmp_path):
    monkeypatch.setattr(WRITERS, "_parts", dict(WRITERS._parts))
    monkeypatch.setattr("neighbourcap.captioning.reader.STARTER_FOLDER", model_dir)
    monkeypatch.setattr(Measurer, "calls", 0)
    monkeypatch.setenv("NEIGHBOURCAP_CACHE", str(tmp_path / "cache"))
    neighbourcap.register_writer("measurer")(Measurer)
    return "measurer"


def test_a_second_writer_is_one_class_and_one_registration(measurer, stranger):
    pipe, width = neighbourcap.pipeline(measurer), Image.open(stranger[0]).width
    assert pipe(stranger[0]) == [{"generated_text": f"A curtain on a rail of {width} pixels."}]
    (result,) = pipe(stranger[0], max_characters=22, prefix="ohwx", return_changes=True, return_neighbours=True)
    assert (result["generated_text"], result["changes"]) == ("ohwx A curtain.", ["length"])
    assert len(result["neighbours"]) == 9


def test_renewal_runs_neither_the_backbone_nor_the_writer(
    measurer, model, stranger, photo_files, tmp_path, monkeypatch
):
    (album := tmp_path / "album").mkdir()
    photos = [Path(shutil.copy(photo, album)) for photo in (*stranger[:2], photo_files[0])]
    neighbourcap.caption_photos(album, measurer, sidecar="txt")
    neighbourcap.add_name(model, "Rex", stranger[:2], kind="curtain")
    neighbourcap.add_to_memory(model, {photo_files[0]: "My own words"})
    monkeypatch.setattr("neighbourcap.photos.extractor.RegionExtractor.run", None)
    neighbourcap.caption_photos(album, renew=True, memory=model)
    first, _, last = (photo.with_suffix(".txt").read_text().strip() for photo in photos)
    assert (first[:13], last, Measurer.calls) == ("Rex on a rail", "My own words", 3)


def test_a_reader_loads_no_captioning_model_and_reads_as_the_models_own(open_dir, photo_files, monkeypatch):
    pipe = neighbourcap.pipeline(open_dir)
    (result,) = pipe(photo_files[0], return_neighbours=True, return_keywords=True)
    monkeypatch.setattr(CaptionModel, "__init__", None)
    reader = neighbourcap.Reader.load(open_dir)
    (reading,) = reader.read([reader.prepare(photo_files[0])], pipe.settings())
    assert list(reading.keywords) == result["keywords"]
    assert reading.neighbours.familiarity == result["familiarity"]
    assert [entry.image_id for entry in reading.neighbours.entries] == [n["image_id"] for n in result["neighbours"]]
    assert neighbourcap.search_photos(photo_files[0], photo_files, model=open_dir)[0][0] == str(photo_files[0])
