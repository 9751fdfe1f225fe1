import pytest

from neighbourcap.data.formats import files, json_stream


@pytest.fixture(scope="module", params=["whole", "streamed"])
def either_size(request):
    """Runs a test again with every file read as a large one is."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "streamed":
            patch.setattr(files, "STREAMED_FROM_BYTES", 0)
            patch.setattr(json_stream, "PIECE_CHARACTERS", 7)
        yield
