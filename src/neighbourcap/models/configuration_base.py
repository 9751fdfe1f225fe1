"""Settings that every captioner has."""

from dataclasses import field, fields
from typing import Any, ClassVar

from transformers import PreTrainedConfig

from ..errors import SettingError, unknown_choice
from ..memory.distances import METRICS
from ..photos.feature_spec import PRECISIONS
from ..storage import FORMAT_VERSIONS, check_format
from ..text.tokenizers import TOKENIZER_TYPES, SpecialTokens
from .stored_files import BACKBONE_FOLDER, MEMORY_FOLDER

RUN_FOLDER = "../"  # a checkpoint refers to its run's memory and backbone


class StoredConfig(PreTrainedConfig):
    """What single models and ensembles share."""

    format_version: int = FORMAT_VERSIONS["model"]
    vocab_size: int = 1000
    max_caption_tokens: int | None = None  # None: enough for nearly all training captions
    pad_token_id: int = SpecialTokens().pad
    bos_token_id: int = SpecialTokens().start
    eos_token_id: int = SpecialTokens().end
    # Trainer's `predict` then gives the logits alone.
    keys_to_ignore_at_inference: ClassVar[list[str]] = ["cache", "attentions", "token_losses"]

    def __post_init__(self, **kwargs: Any) -> None:
        check_format("model", self.format_version, "This model")
        self.format_version = FORMAT_VERSIONS["model"]
        super().__post_init__(**kwargs)

    def fit_tokenizer(self, tokenizer: Any) -> None:
        self.vocab_size = len(tokenizer)
        self.pad_token_id, self.bos_token_id, self.eos_token_id, _ = SpecialTokens.of(tokenizer)

    @classmethod
    def register_for_auto_class(cls, *args: Any, **kwargs: Any) -> None:
        """Does nothing, or saving would copy the package's source into the folder."""


class CaptionConfig(StoredConfig):
    """docs/training.md describes each setting, and training/plan/catalogue.py names it for the command line."""

    # Features
    backbone: str | None = "google/siglip2-base-patch16-224"
    backbone_revision: str | None = None
    backbone_precision: str = "auto"
    image_processing: dict[str, Any] = field(default_factory=dict)
    region_grid: int = 4
    pooled_region: bool = True
    pooled_in_every_region: bool = False
    standardise_regions: bool = True
    region_dropout: float = 0.0
    region_norm: bool = False
    embed_backbone: bool = False
    # Text
    tokenizer_type: str = "open"
    min_word_count: int | None = None
    max_subwords: int = 8000
    # Sizes
    node_size: int | None = 256  # None: regions are read as they are
    embedding_size: int = 256
    hidden_size: int = 320
    attention_size: int = 256
    attention: str = "dot"
    share_embeddings: bool = True
    dropout: float = 0.4
    # Neighbours
    num_neighbours: int = 4
    captions_per_neighbour: int = 2
    regions_per_neighbour: int = 5
    neighbour_caption_tokens: int = 20
    retrieval_metric: str = "cosine"
    exact_search: bool = False
    # Decoding with the memory
    neighbour_words: bool = False
    consensus: bool = False
    repeated_word_penalty: int = 0  # in log-odds
    # The check of words
    word_check: bool = False
    borrowed_captions: bool = False  # whether the check may also offer the captions of its own written scenes
    # Refiner
    refiner: str | None = "aia"
    refiner_layers: int = 2
    refiner_heads: int = 4
    refiner_aggregation: str = "gate"
    refiner_norm: str = "layer"
    refiner_dropout: float = 0.1
    refiner_options: dict[str, Any] = field(default_factory=dict)
    # Filled in from the data and on saving
    region_size: int = 768
    features: dict[str, Any] | None = None
    trusted_words: list[str] = field(default_factory=list)  # the training captions' wording, which isn't checked
    memory_folder: str | None = None
    backbone_folder: str | None = None

    derived: ClassVar[frozenset[str]] = frozenset(
        {"format_version", "vocab_size", "region_size", "features", "memory_folder", "backbone_folder"}
        | {"pad_token_id", "bos_token_id", "eos_token_id", "trusted_words", "borrowed_captions"}
    )
    # Trained weights don't depend on these, so fine-tuning may change them.
    adjustable: ClassVar[frozenset[str]] = frozenset(
        {"dropout", "refiner_dropout", "region_dropout", "max_caption_tokens", "min_word_count"}
        | {"neighbour_caption_tokens", "embed_backbone", "neighbour_words", "consensus", "repeated_word_penalty"}
        | {"word_check"}
    )
    choices: ClassVar[dict[str, tuple[str | None, ...]]] = {
        "backbone_precision": PRECISIONS,
        "tokenizer_type": TOKENIZER_TYPES,
        "attention": ("dot", "additive"),
        "retrieval_metric": METRICS,
        "refiner_aggregation": ("gate", "max"),
        "refiner_norm": ("layer", "instance"),
        "memory_folder": (None, MEMORY_FOLDER, RUN_FOLDER + MEMORY_FOLDER),
        "backbone_folder": (None, BACKBONE_FOLDER, RUN_FOLDER + BACKBONE_FOLDER),
    }
    may_be_zero: ClassVar[frozenset[str]] = frozenset(
        {"num_neighbours", "captions_per_neighbour", "repeated_word_penalty"}
    )

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        for name, allowed in self.choices.items():
            if getattr(self, name) not in allowed:
                raise unknown_choice(name, getattr(self, name), map(str, allowed))
        for name, kind in self.setting_types().items():
            value, least = getattr(self, name), 0 if name in self.may_be_zero else 1
            if kind is float and not 0 <= value <= 1:
                raise SettingError(f"{name} must be between 0 and 1, not {value}.")
            if type(value) is int and kind is not float and value < least:
                raise SettingError(f"{name} must be at least {least}, not {value}.")

    @classmethod
    def setting_types(cls) -> dict[str, Any]:
        """The settings that a recipe or a flag may give."""
        fixed = cls.derived | {inherited.name for inherited in fields(PreTrainedConfig)}
        return {setting.name: setting.type for setting in fields(cls) if setting.name not in fixed}

    @property
    def item_size(self) -> int:
        """The width of what a refiner and a decoder read."""
        return self.node_size or self.region_size

    @property
    def needs_text_tower(self) -> bool:
        """Whether making such a model does. Captioning never does."""
        return False

    @property
    def reads_neighbours(self) -> bool:
        return self.refiner is not None and self.num_neighbours > 0
