import json

import pytest

from neighbourcap.data.coco_ids import image_id_of
from neighbourcap.errors import DataError
from neighbourcap.library.coco_results import write_coco_results


@pytest.mark.parametrize(
    ("stem", "expected"),
    [("COCO_test2014_000000000001", "1"), ("000000000139", "139"), ("007", "007"), ("IMG_0042", "IMG_0042")],
)
def test_only_coco_names_are_shortened_to_their_number(stem, expected):
    assert image_id_of(stem) == expected


def test_digits_and_coco_names_become_integers(tmp_path):
    ids = ["42", "COCO_val2014_000000000073.jpg", "12_ab", "²"]
    write_coco_results(tmp_path / "results.json", dict.fromkeys(ids, "Größe"))
    rows = json.loads((tmp_path / "results.json").read_text(encoding="ascii"))
    assert rows == [{"image_id": image_id, "caption": "Größe"} for image_id in [42, 73, "12_ab", "²"]]


def test_ids_that_would_merge_are_refused(tmp_path):
    with pytest.raises(DataError, match="'7' and '007'"):
        write_coco_results(tmp_path / "results.json", {"7": "a", "007": "b"})
