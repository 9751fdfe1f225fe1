import shutil

import numpy as np
import pytest
import toy_world

import neighbourcap

LESSONS = [
    "एक कुत्ता घास पर दौड़ रहा है और एक कुत्ता सो रहा है। \u095bमीन",
    "كَلْبٌ يجري على العشب وكلب ينام على العشب.",
    "白い犬が芝生の上を走っていて、白い犬が芝生の上で寝ている。",
    "Большая собака бежит, маленькая собака спит.",
    "Family day 👨‍👩‍👧‍👦 👨‍👩‍👧‍👦 🏳️‍🌈",
    "A very very very very very very very good dog",
    "... and then, " + "Rex ran far, " * 12 + "home.",
    "A sign that reads \ufffd.",
]


@pytest.fixture(scope="module")
def taught(model_dir, tmp_path_factory):
    """Look-alike photos, each with a caption of its own."""
    folder, rng = tmp_path_factory.mktemp("taught"), np.random.default_rng(0)
    photos = [folder / f"{number}.png" for number in range(len(LESSONS))]
    for photo in photos:
        toy_world.draw_stranger(rng).save(photo)
    neighbourcap.add_to_memory(model_dir, dict(zip(photos, LESSONS, strict=True)), output_dir=folder / "memory")
    return neighbourcap.pipeline(model_dir, memory=folder / "memory"), photos


@pytest.mark.parametrize("options", [{}, {"consensus": False}, {"num_beams": 1}, {"do_sample": True}])
def test_a_taught_caption_comes_back_as_typed(taught, photo_files, options):
    pipe, photos = taught
    results = pipe([*photos, photo_files[0]], **options)
    assert [result["generated_text"] for (result,) in results[:-1]] == LESSONS
    assert results[-1][0]["generated_text"].isascii()


def test_generate_writes_it_too(taught):
    pipe, photos = taught
    ids = pipe.model.generate(**pipe.processor(images=photos[2:]))
    assert pipe.processor.batch_decode(ids, skip_special_tokens=True) == LESSONS[2:]


def test_plain_search_further_beams_and_limits_still_work(taught):
    pipe, photos = taught
    assert "very" not in pipe(photos[5], neighbour_words=False)[0]["generated_text"]
    assert "good" not in pipe(photos[5], banned_words="good")[0]["generated_text"]
    first, second = (result["generated_text"] for result in pipe(photos[5], num_return_sequences=2))
    assert first == LESSONS[5] != second


@pytest.mark.parametrize("limit", [{"max_new_tokens": count} for count in (17, 18, 19, 20)] + [{"max_characters": 21}])
def test_a_limit_cuts_between_words_in_any_script(taught, limit):
    pipe, photos = taught
    for lesson, (result,) in zip(LESSONS[2:5], pipe(photos[2:5], num_beams=1, **limit), strict=True):
        text = result["generated_text"]
        assert text
        assert lesson.startswith(text)
        assert len(text) <= limit.get("max_characters", len(lesson) - 1)
        assert lesson[len(text)] in " ,." or lesson == LESSONS[2], "Japanese has no spaces"


def test_the_latest_lesson_wins_also_for_a_copy(model, stranger, tmp_path):
    copy = shutil.copy(stranger[0], tmp_path / "copy.png")
    for photo, lesson in ((stranger[0], "A zebra."), (stranger[0], "A curtain."), (copy, "An awning.")):
        neighbourcap.add_to_memory(model, {photo: lesson})
        assert neighbourcap.pipeline(model)(stranger[0])[0]["generated_text"] == lesson
