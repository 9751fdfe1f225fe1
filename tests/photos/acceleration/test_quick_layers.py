import torch
from transformers import AutoModel

from neighbourcap.photos.acceleration.quick_layers import QuickGELU, QuickLinear
from neighbourcap.photos.extractor import RegionExtractor


def test_the_quick_gelu_is_torchs():
    inputs = torch.cat([torch.linspace(-12, 12, 1001), torch.tensor([-1e4, 1e4])])
    torch.testing.assert_close(QuickGELU()(inputs), torch.nn.functional.gelu(inputs, approximate="tanh"))


def test_the_extractor_gives_what_transformers_gives(backbone_dir, photo_files):
    extractor = RegionExtractor.from_backbone(str(backbone_dir), grid=4, pooled=True)
    assert {QuickGELU, QuickLinear} <= {type(module) for module in extractor.backbone.modules()}
    pixels = [extractor.pixels(photo) for photo in photo_files[:7]]
    plain = AutoModel.from_pretrained(backbone_dir)(pixel_values=torch.stack(pixels))
    outputs = extractor.run(pixels, torch.device("cpu"))
    torch.testing.assert_close(torch.stack([output.pooled for output in outputs]), plain.pooler_output)
    torch.testing.assert_close(torch.stack([output.local.flatten(1).T for output in outputs]), plain.last_hidden_state)
