import pytest
import torch

from neighbourcap.models.dropout import Dropout


@pytest.mark.parametrize("share", [0.0, 0.1, 0.5, 1.0])
def test_it_drops_and_scales_as_torchs_does(share):
    torch.manual_seed(0)
    inputs = torch.ones(50_001, 4)
    ours, plain = Dropout(share)(inputs), torch.nn.Dropout(share)(inputs)
    torch.testing.assert_close(ours.unique(), plain.unique(), atol=1e-4, rtol=0)
    assert (ours == 0).float().mean(0).tolist() == pytest.approx([share] * 4, abs=0.01)
    assert (ours[:, :2] == 0).all(1).float().mean() == pytest.approx(share**2, abs=0.01)
    assert torch.equal(Dropout(share).eval()(inputs), inputs)
