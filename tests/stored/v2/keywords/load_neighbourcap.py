"""Lets transformers find the classes of the installed neighbourcap package."""

try:
    from neighbourcap import AiAConfig, AiAForImageCaptioning, CaptionPipeline, CaptionProcessor  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("This model needs the neighbourcap package. Install it from its repository.") from error
