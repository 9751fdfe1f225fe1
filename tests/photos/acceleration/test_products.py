import pytest
import torch
from torch.nn import functional as F

from neighbourcap.models.decoders.loop_linear import LoopLinear
from neighbourcap.photos.acceleration.products import linear

pytestmark = pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="only builds with MKL have a choice")


@pytest.mark.parametrize(("name", "through_onednn"), [("AMD Ryzen 7 7840U", True), ("Intel Xeon 2.00GHz", False)])
def test_intel_processors_stay_with_mkl(processor, name, through_onednn):
    processor["cpu_name"] = name
    with torch.no_grad(), torch.profiler.profile() as profile:
        linear(torch.ones(50, 24), torch.ones(40, 24))
    assert any(event.name == "mkldnn::_linear_pointwise" for event in profile.events()) == through_onednn


@pytest.mark.parametrize("shape", [(1, 24), (50, 24), (3, 7, 24), (0, 24)])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_product_is_torchs(shape, transposed):
    inputs, bias = torch.randn(shape), torch.randn(40)
    weight = torch.randn(24, 40).T if transposed else torch.randn(40, 24)
    with torch.no_grad():
        torch.testing.assert_close(linear(inputs, weight, bias), F.linear(inputs, weight, bias))
        torch.testing.assert_close(linear(inputs, weight), F.linear(inputs, weight))


def test_it_keeps_gradients_and_mixed_precision():
    inputs, weight = torch.ones(50, 24), torch.randn(40, 24, requires_grad=True)
    linear(inputs, weight).sum().backward()
    assert (weight.grad == 50).all()
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        assert linear(inputs, weight).dtype == torch.bfloat16


@pytest.mark.parametrize("shape", [(24,), (50, 24), (3, 7, 24)])
def test_a_layer_outside_a_time_loop_has_torchs_gradients(shape):
    layer, inputs = LoopLinear(24, 40), torch.randn(shape, requires_grad=True)
    leaves, direction = (inputs, layer.weight, layer.bias), torch.randn(*shape[:-1], 40)
    with torch.profiler.profile() as profile:
        ours = torch.autograd.grad(layer(inputs), leaves, direction)
    torch.testing.assert_close(ours, torch.autograd.grad(F.linear(*leaves), leaves, direction))
    assert sum(event.name == "mkldnn::_linear_pointwise" for event in profile.events()) == (3 if shape[1:] else 0)
