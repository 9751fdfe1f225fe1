"""A world small enough to learn in seconds: coloured shapes, their captions, and a tiny random backbone."""

import itertools
import json

import numpy as np
import torch
from PIL import Image, ImageDraw
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    PreTrainedTokenizerFast,
    SiglipConfig,
    SiglipImageProcessorPil,
    SiglipModel,
    SiglipVisionConfig,
    SiglipVisionModel,
)

from neighbourcap import AiAConfig, AttributeDrivenConfig, CaptionTrainer, load_recipe
from neighbourcap.models.families import FAMILIES
from neighbourcap.models.neighbours import Neighbours

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 40), "blue": (30, 40, 220), "yellow": (235, 225, 30)}
GROUNDS = {"snow": (245, 245, 245), "coal": (15, 15, 15)}
WIDTH = 16
PAD_ID, BOS_ID, EOS_ID = 0, 1, 2  # those of a new tokenizer
SIZES = {"node_size": 24, "embedding_size": 20, "hidden_size": 28, "attention_size": 12, "region_grid": 2}
SETTINGS = SIZES | {"num_neighbours": 3, "dropout": 0.1, "per_device_train_batch_size": 8, "disable_tqdm": True}
SETTINGS |= {"mixed_precision": "no"}  # or results would depend on the processor
# A refiner model whose gradient doesn't depend on how a batch is divided.
NOTHING_RANDOM = {"recipe": "aia", "spare_neighbours": 0, "captions_per_neighbour": 3}
NOTHING_RANDOM |= dict.fromkeys(("dropout", "region_dropout", "refiner_dropout", "neighbour_dropout"), 0)


def draw_photo(colour, ground, rng):
    photo = Image.new("RGB", (40, 32), GROUNDS[ground])
    left, top = rng.integers(2, 10, size=2)
    ImageDraw.Draw(photo).ellipse((left, top, left + 24, top + 20), fill=COLOURS[colour])
    return Image.fromarray(np.clip(np.array(photo) + rng.normal(0, 6, (32, 40, 3)), 0, 255).astype(np.uint8))


def draw_stranger(rng):
    """Purple and orange stripes, which no training photo resembles."""
    stripes = np.where(np.arange(40)[None, :, None] % 10 < 5, (150, 20, 200), (255, 140, 0)).repeat(32, axis=0)
    return Image.fromarray(np.clip(stripes + rng.normal(0, 6, stripes.shape), 0, 255).astype(np.uint8))


def write_data(folder, thing="ball", seed=0):
    """Karpathy JSON with 40, 8 and 8 photos, which have one to three captions each."""
    rng, images = np.random.default_rng(seed), []
    (folder / "images").mkdir(parents=True)
    splits = ["train"] * 5 + ["val", "test"]
    for index, (split, colour, ground) in enumerate(itertools.product(splits, COLOURS, GROUNDS)):
        draw_photo(colour, ground, rng).save(folder / "images" / f"photo{index:02}.png")
        captions = [
            f"A {colour} {thing} on {ground} .",
            f"The {thing} is {colour} and lies on {ground} .",
            f"{colour} {thing}",
        ]
        sentences = [{"raw": caption} for caption in captions[: 1 + index % 3]]
        images.append({"filename": f"photo{index:02}.png", "split": split, "sentences": sentences})
    (folder / "dataset.json").write_text(json.dumps({"images": images}))
    return folder


def write_backbone(folder, seed=0, size=16):
    torch.manual_seed(seed)
    sizes = {"hidden_size": WIDTH, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    SiglipVisionModel(SiglipVisionConfig(**sizes, image_size=size, patch_size=4)).save_pretrained(folder)
    SiglipImageProcessorPil(size={"height": size, "width": size}).save_pretrained(folder)
    return folder


def write_two_towers(folder):
    """A backbone that reads text too. Its towers are random, so only captioned photos can connect them."""
    torch.manual_seed(0)
    sizes = {"hidden_size": WIDTH, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    words = [
        "<pad>",
        "<unk>",
        *COLOURS,
        *GROUNDS,
        *["a", "photo", "of", "on", "the", "is", "and", "lies", "ball", "orb", "шар", "красный"],
    ]
    text = sizes | {"vocab_size": len(words), "max_position_embeddings": 8, "bos_token_id": None, "eos_token_id": None}
    config = SiglipConfig(text_config=text, vision_config=sizes | {"image_size": 16, "patch_size": 4})
    SiglipModel(config).save_pretrained(folder)
    SiglipImageProcessorPil(size={"height": 16, "width": 16}).save_pretrained(folder)
    backend = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="<pad>", unk_token="<unk>").save_pretrained(folder)
    return folder


def make_trainer(data, backbone_dir, output_dir, recipe="default", reward=None, text=None, **settings):
    settings = SETTINGS | {"backbone": str(backbone_dir), "max_steps": 4, "num_evaluations": 1} | settings
    config, args = load_recipe(recipe, output_dir=str(output_dir), **settings)
    return CaptionTrainer(config, args, data["train"], data.get("validation"), reward_function=reward, text=text)


def flags(**settings):
    return [str(word) for name, value in settings.items() for word in (f"--{name}", value)]


def random_model(family="aia", **settings):
    """Untrained, in double precision, with weights large enough that every input matters."""
    torch.manual_seed(0)
    settings = SIZES | {"vocab_size": 30, "region_size": WIDTH, "max_caption_tokens": 8} | settings
    if family == "attribute":
        config = AttributeDrivenConfig(**{"attribute_words": list("bcdefghijk"), "max_attributes": 4} | settings)
    else:
        config = AiAConfig(**settings)
    model = FAMILIES[family](config).double().eval()
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(0.2 * torch.randn_like(weight))
    return model


def ragged_mask(*shape, least=1):
    return torch.arange(shape[-1]) < torch.randint(least, shape[-1] + 1, shape[:-1])[..., None]


def random_inputs(batch=4, seed=1):
    torch.manual_seed(seed)
    caption_ids = torch.randint(3, 30, (batch, 3, 2, 6)) * ragged_mask(batch, 3, 2, 6)
    neighbours = Neighbours(torch.randn(batch, 3, 4, WIDTH).double(), ragged_mask(batch, 3, 4), caption_ids)
    return {
        "regions": torch.randn(batch, 7, WIDTH).double(),
        "region_mask": ragged_mask(batch, 7, least=2),
        "neighbours": neighbours,
    }


def same_weights(first, second):
    from safetensors.torch import load_file

    ours, theirs = (load_file(folder / "model.safetensors") for folder in (first, second))
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)
