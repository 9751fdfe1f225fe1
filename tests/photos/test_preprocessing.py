import numpy as np
import pytest
from PIL import Image

from neighbourcap.photos.images import read_image
from neighbourcap.photos.preprocessing import build_image_processor, photo_pixels


@pytest.fixture
def large(tmp_path):
    blotches = Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 16, 3), dtype=np.uint8))
    exif = Image.Exif()
    exif[274] = 6
    blotches.resize((1600, 1200)).save(tmp_path / "large.jpg", exif=exif)
    return tmp_path / "large.jpg"


@pytest.mark.parametrize(("least", "size"), [(None, (1200, 1600)), (150, (150, 200)), (151, (300, 400))])
def test_a_jpeg_is_decoded_no_larger_than_needed(large, least, size):
    assert read_image(large, least).size == size


@pytest.mark.parametrize("size", [{"height": 96, "width": 96}, {"shortest_edge": 96}])
def test_the_backbone_sees_nearly_the_same_pixels_from_the_smaller_decoding(large, size):
    processor = build_image_processor({"image_processor_type": "SiglipImageProcessor", "size": size})
    assert 0 < (photo_pixels(processor, large) - photo_pixels(processor, read_image(large))).abs().mean() < 0.01


def test_a_processor_that_does_not_resize_gets_every_pixel(large):
    processor = build_image_processor({"image_processor_type": "SiglipImageProcessor", "do_resize": False})
    assert photo_pixels(processor, large).shape == (3, 1600, 1200)
