import itertools
import platform
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from neighbourcap.photos import read_ahead as module
from neighbourcap.photos.read_ahead import read_ahead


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


PEAKS = """
import sys
from pathlib import Path
from neighbourcap.photos import read_ahead as module
from neighbourcap.photos.images import read_image

def read(file):
    with module.room_to_decode(file):
        kept.append(read_image(file).crop((0, 0, 224, 224)))
        print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

kept, module._cores = [], lambda: 4
for _, reading in module.read_ahead([sys.argv[1]] * 5, read, 5):
    reading.result()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="is about glibc's allocator")
def test_many_threads_need_no_more_memory_for_huge_photos_than_one(tmp_path):
    Image.new("RGB", (6000, 6000)).save(file := tmp_path / "huge.png", compress_level=1)
    peaks = subprocess.run([sys.executable, "-c", PEAKS, file], capture_output=True, check=True).stdout.split()
    assert int(peaks[-1]) < 1.3 * int(peaks[0])
