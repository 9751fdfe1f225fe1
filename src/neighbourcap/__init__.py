"""Image captioning with a memory of similar photos. Importing it registers its models with the Auto classes.

The names in `__all__` are the public interface; the modules below are private.
"""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from .errors import NeighbourcapError
from .import_hook import import_after

if TYPE_CHECKING:
    from .apps.demo import build_demo
    from .apps.explanation import explain
    from .apps.server import build_server
    from .data.formats import register_format
    from .data.loading import load_captions
    from .data.memory_edits import add_to_memory, build_memory, remove_from_memory
    from .data.memory_export import export_memory
    from .data.name_edits import list_names, remove_name
    from .data.neighbours import attach_neighbours
    from .data.text.keywords import add_keywords
    from .inference.evaluation import evaluate_model
    from .inference.pipeline import CaptionPipeline, pipeline
    from .inference.teaching import add_name
    from .library.captioning import caption_photos
    from .library.search import search_photos
    from .library.undo import undo_captions
    from .memory.memory import NeighbourMemory
    from .metrics.caption_metric import CaptionMetric
    from .metrics.comparison import compare_captions
    from .metrics.scores import score_captions
    from .models.aia.configuration_aia import AiAConfig
    from .models.aia.modeling_aia import AiAForImageCaptioning
    from .models.aia.refiner import AiARefiner
    from .models.attribute.configuration_attribute import AttributeDrivenConfig
    from .models.attribute.modeling_attribute import AttributeDrivenForImageCaptioning
    from .models.decoders.base import Decoder, register_decoder
    from .models.ensemble import CaptionEnsemble, CaptionEnsembleConfig
    from .models.processing import CaptionProcessor
    from .models.refiners import register_refiner
    from .training.plan.arguments import CaptionTrainingArguments
    from .training.plan.recipes import load_recipe
    from .training.trainer import CaptionTrainer
    from .vision.families import BackboneFamily, register_backbone

__version__ = version("neighbourcap")
__all__ = [
    "AiAConfig",
    "AiAForImageCaptioning",
    "AiARefiner",
    "AttributeDrivenConfig",
    "AttributeDrivenForImageCaptioning",
    "BackboneFamily",
    "CaptionEnsemble",
    "CaptionEnsembleConfig",
    "CaptionMetric",
    "CaptionPipeline",
    "CaptionProcessor",
    "CaptionTrainer",
    "CaptionTrainingArguments",
    "Decoder",
    "NeighbourMemory",
    "NeighbourcapError",
    "add_keywords",
    "add_name",
    "add_to_memory",
    "attach_neighbours",
    "build_demo",
    "build_memory",
    "build_server",
    "caption_photos",
    "compare_captions",
    "evaluate_model",
    "explain",
    "export_memory",
    "list_names",
    "load_captions",
    "load_recipe",
    "pipeline",
    "register_backbone",
    "register_decoder",
    "register_format",
    "register_refiner",
    "remove_from_memory",
    "remove_name",
    "score_captions",
    "search_photos",
    "undo_captions",
]

# Imported on first use, so that a command waits only for the libraries that it needs.
_LAZY = {
    "AiAConfig": "models.aia.configuration_aia",
    "AiAForImageCaptioning": "models.aia.modeling_aia",
    "AiARefiner": "models.aia.refiner",
    "AttributeDrivenConfig": "models.attribute.configuration_attribute",
    "AttributeDrivenForImageCaptioning": "models.attribute.modeling_attribute",
    "BackboneFamily": "vision.families",
    "CaptionEnsemble": "models.ensemble",
    "CaptionEnsembleConfig": "models.ensemble",
    "CaptionMetric": "metrics.caption_metric",
    "CaptionPipeline": "inference.pipeline",
    "CaptionProcessor": "models.processing",
    "CaptionTrainer": "training.trainer",
    "CaptionTrainingArguments": "training.plan.arguments",
    "Decoder": "models.decoders.base",
    "NeighbourMemory": "memory.memory",
    "add_keywords": "data.text.keywords",
    "add_name": "inference.teaching",
    "add_to_memory": "data.memory_edits",
    "attach_neighbours": "data.neighbours",
    "build_demo": "apps.demo",
    "build_memory": "data.memory_edits",
    "build_server": "apps.server",
    "caption_photos": "library.captioning",
    "compare_captions": "metrics.comparison",
    "evaluate_model": "inference.evaluation",
    "explain": "apps.explanation",
    "export_memory": "data.memory_export",
    "list_names": "data.name_edits",
    "load_captions": "data.loading",
    "load_recipe": "training.plan.recipes",
    "pipeline": "inference.pipeline",
    "register_backbone": "vision.families",
    "register_decoder": "models.decoders.base",
    "register_format": "data.formats",
    "register_refiner": "models.refiners",
    "remove_from_memory": "data.memory_edits",
    "remove_name": "data.name_edits",
    "score_captions": "metrics.scores",
    "search_photos": "library.search",
    "undo_captions": "library.undo",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_LAZY[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})


# Importing these registers the models, which takes torch. Nobody can tell the difference until an Auto class is there.
import_after(
    "transformers.models.auto.configuration_auto",
    [f"{__name__}.models.{module}" for module in ("aia.modeling_aia", "attribute.modeling_attribute", "ensemble")],
)
