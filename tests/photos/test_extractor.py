import numpy as np
import pytest
import torch
import transformers as tf
from PIL import Image

from neighbourcap import CaptionProcessor, NeighbourcapError
from neighbourcap.photos.extractor import RegionExtractor
from neighbourcap.photos.families import family_of
from neighbourcap.photos.preprocessing import unpad_pixels
from neighbourcap.text.tokenizers import train_tokenizer

CPU = torch.device("cpu")
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = TOWER | {"image_size": 32, "patch_size": 8}
RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
DETR = {
    "d_model": 16,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_ffn_dim": 16,
    "decoder_ffn_dim": 16,
    "num_queries": 12,
}
SQUARE = {"size": {"height": 32, "width": 32}}
BACKBONES = {
    "both towers": lambda: tf.SiglipModel(tf.SiglipConfig(vision_config=VIT, text_config=TOWER | {"vocab_size": 9})),
    "clip": lambda: tf.CLIPModel(tf.CLIPConfig(vision_config=VIT, text_config=TOWER | {"vocab_size": 9})),
    "class token": lambda: tf.Dinov2Model(tf.Dinov2Config(**VIT)),
    "registers": lambda: tf.Dinov2WithRegistersModel(tf.Dinov2WithRegistersConfig(**VIT, num_register_tokens=9)),
    "no pooler": lambda: tf.ViTForImageClassification(tf.ViTConfig(**VIT)),
    "masking": lambda: tf.ViTMAEModel(tf.ViTMAEConfig(**VIT)),
    "swin": lambda: tf.SwinModel(
        tf.SwinConfig(image_size=32, embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=2)
    ),
    "feature map": lambda: tf.ResNetForImageClassification(tf.ResNetConfig(**RESNET)),
    "detector": lambda: tf.DetrForObjectDetection(tf.DetrConfig(backbone_config=tf.ResNetConfig(**RESNET), **DETR)),
}


def save(folder, kind):
    BACKBONES[kind]().save_pretrained(folder)
    (tf.DetrImageProcessorPil if kind == "detector" else tf.ViTImageProcessorPil)(**SQUARE).save_pretrained(folder)
    return str(folder)


def photo(width=40, height=30, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 255, (height, width, 3), dtype=np.uint8))


@pytest.mark.parametrize("kind", BACKBONES)
def test_any_backbone_gives_the_same_regions_each_time(tmp_path, kind):
    first = RegionExtractor.from_backbone(save(tmp_path, kind), grid=3, pooled=True)
    again = RegionExtractor(first.spec)
    batch = first.run([first.pixels(photo(seed=seed)) for seed in range(3)], CPU)
    (alone,) = again.run([again.pixels(photo(seed=1))], CPU)
    assert (first.spec.width, first.spec.objects) == (16, kind == "detector")
    assert first.regions(batch[1]).shape == (10, 16)
    torch.testing.assert_close(batch[1].pooled, alone.pooled, atol=1e-4, rtol=1e-4)
    if kind != "detector":  # a random detector's confidences tie, so their order is arbitrary
        torch.testing.assert_close(batch[1].local, alone.local, atol=1e-4, rtol=1e-4)
        assert not torch.equal(first.regions(batch[0]), first.regions(batch[1]))
    assert not any(weight.requires_grad for weight in first.backbone.parameters())


def test_cells_are_the_patches_without_class_and_register_tokens(tmp_path):
    extractor = RegionExtractor.from_backbone(save(tmp_path, "registers"), grid=4, pooled=True)
    pixels = extractor.pixels(photo())
    output = extractor.backbone(pixel_values=pixels[None])
    expected = torch.cat([output.pooler_output, output.last_hidden_state[0, 10:]]).half()
    assert torch.equal(extractor.regions(extractor.run([pixels], CPU)[0]), expected)


def test_a_detectors_regions_come_most_confident_first():
    torch.manual_seed(0)
    detector = BACKBONES["detector"]().eval()
    for weight in detector.parameters():
        weight.data.add_(0.2 * torch.randn_like(weight))  # larger weights would make every confidence 1
    objects = family_of("detr").run(detector, torch.randn(1, 3, 32, 32)).local[0]
    confidence = detector.class_labels_classifier(objects).softmax(-1)[:, :-1].amax(-1)
    assert (confidence.diff() <= 1e-6).all()
    assert confidence[0] > confidence[-1]


def test_unscaled_photos_of_different_sizes_are_not_affected_by_padding(tmp_path):
    extractor = RegionExtractor.from_backbone(save(tmp_path, "feature map"), grid=2, pooled=False, do_resize=False)
    photos = [photo(64, 24), photo(30, 50)]
    inputs = CaptionProcessor(extractor.image_processor, train_tokenizer(["a"], "word"))(images=photos)
    assert inputs.pixel_values.shape == (2, 3, 50, 64)
    for image, output in zip(
        photos, extractor.run(unpad_pixels(inputs.pixel_values, inputs.pixel_mask), CPU), strict=True
    ):
        assert torch.equal(output.local, extractor.run([extractor.pixels(image)], CPU)[0].local)


def test_a_folder_without_a_backbone_is_named(tmp_path):
    with pytest.raises(NeighbourcapError, match=f"Couldn't load the backbone .*{tmp_path.name}"):
        RegionExtractor.from_backbone(str(tmp_path), grid=2, pooled=True)
