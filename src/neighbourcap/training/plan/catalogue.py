"""The names of the recipes and of their settings, which the command line needs before it imports transformers."""

from importlib.resources import files
from typing import get_args

from .arguments import CaptionTrainingArguments

RECIPES_FOLDER = files("neighbourcap") / "recipes"
# The fields of the families' configs, which can't be imported without transformers. A test holds the two equal.
_MODEL_VALUES = """
    family backbone backbone_revision backbone_precision image_processing region_grid region_dropout
    tokenizer_type min_word_count max_subwords max_caption_tokens
    node_size embedding_size hidden_size attention_size attention dropout
    num_neighbours captions_per_neighbour regions_per_neighbour neighbour_caption_tokens retrieval_metric
    repeated_word_penalty refiner refiner_layers refiner_heads refiner_aggregation refiner_norm refiner_dropout
    refiner_options decoder_type aoa_encoder_layers aoa_heads open_attributes
    attribute_variant attribute_predictor num_attributes max_attributes true_attribute_share attribute_stage_share
"""
_MODEL_SWITCHES = """
    pooled_region pooled_in_every_region standardise_regions region_norm embed_backbone share_embeddings exact_search
    neighbour_words consensus wants_keyword neighbour_pointer word_check
"""


def recipe_names() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in RECIPES_FOLDER.iterdir() if file.name.endswith(".yaml"))


def setting_names() -> dict[str, bool]:
    """Each setting, and whether it is a switch, whose flag needs no value."""
    model = dict.fromkeys(_MODEL_VALUES.split(), False) | dict.fromkeys(_MODEL_SWITCHES.split(), True)
    training = CaptionTrainingArguments.setting_types()
    return model | {name: bool in (kind, *get_args(kind)) for name, kind in training.items()}
