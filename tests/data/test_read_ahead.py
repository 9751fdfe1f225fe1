import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from PIL import Image

from neighbourcap.data import read_ahead as module
from neighbourcap.data.read_ahead import read_ahead


def test_items_are_read_side_by_side_come_in_order_and_only_a_few_are_taken(monkeypatch):
    monkeypatch.setattr(module, "_cores", lambda: 2)
    second_is_read, numbers = threading.Event(), itertools.count()

    def read(number):
        if number == 1:
            second_is_read.set()
        assert second_is_read.wait(60)
        return 1 / (number - 2)

    readings = read_ahead(numbers, read, ahead=4)
    first = [reading.exception() or reading.result() for _, reading in itertools.islice(readings, 4)]
    readings.close()
    assert (first[:2], type(first[2]), first[3], next(numbers)) == ([-0.5, -1], ZeroDivisionError, 1, 7)


def test_small_photos_are_decoded_together_and_a_huge_one_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MAX_UNSHRUNK_PIXELS", 100)
    room, small, huge = module._Room(), tmp_path / "small.jpg", tmp_path / "huge.png"
    Image.new("L", (5, 5)).save(small)
    Image.new("L", (50, 50)).save(huge)
    entered = threading.Event()

    def enter(file):
        with room(file):
            entered.set()

    with ThreadPoolExecutor(1) as pool, room(small):
        pool.submit(enter, small).result(60)
        entered.clear()
        pool.submit(enter, huge)
        assert not entered.wait(0.2)
    assert entered.is_set()
