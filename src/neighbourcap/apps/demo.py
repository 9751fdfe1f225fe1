"""A Gradio app: caption a photo, see the evidence, correct the caption, and teach it to the memory."""

import html
import os
import threading
from pathlib import Path
from typing import Any

import datasets

from ..data.memory_edits import add_to_memory
from ..errors import NeighbourcapError, SettingError, import_extra
from ..inference.pipeline import CaptionPipeline, pipeline
from ..memory.folder import MANIFEST
from ..memory.memory import NeighbourMemory
from ..storage import digest_file
from .explanation import render, section_of


def build_demo(model: Any = None, teach_dir: str | os.PathLike[str] | None = "my-memory") -> Any:
    """A `gradio.Blocks`. `model` may be a pipeline.

    Corrections go to the memory in `teach_dir`, which starts as a copy of the model's. With None, nobody can teach.
    """
    gradio = import_gradio()
    pipe = model if isinstance(model, CaptionPipeline) else pipeline(model)
    if not pipe.takes_photos:
        raise SettingError("This model was trained on precomputed regions, so it can't caption photos in a demo.")
    teacher = None if teach_dir is None or pipe.model.memory is None else _Teacher(pipe, Path(teach_dir))

    def show(photo: str | None) -> tuple[str, str]:
        if photo is None:
            return "", ""
        try:
            pipe.reload_memory()
            section = section_of(pipe, photo)
        except NeighbourcapError as error:
            raise gradio.Error(_as_text(error), print_exception=False) from error
        return section["generated_text"], render([section], whole_page=False)

    def teach(photo: str | None, caption: str) -> str:
        assert teacher is not None
        if photo is None or not caption.strip():
            raise gradio.Error("Choose a photo and write its caption first.", print_exception=False)
        try:
            return teacher.teach(Path(photo), caption.strip())
        except NeighbourcapError as error:
            raise gradio.Error(_as_text(error), print_exception=False) from error

    with gradio.Blocks(title="neighbourcap", analytics_enabled=False) as app:
        gradio.Markdown("# neighbourcap\nDrop a photo to see its caption and the evidence for it.")
        with gradio.Row():
            # With no mode, Gradio hands over the file as it was uploaded.
            photo = gradio.Image(label="Photo", type="filepath", image_mode=None, sources=["upload"], height=280)
            with gradio.Column():
                caption = gradio.Textbox(label="Caption", lines=2, interactive=teacher is not None)
                again = gradio.Button("Caption again")
                if teacher is not None:
                    add = gradio.Button("Add this caption to the memory", variant="primary")
                    status = gradio.Textbox(f"{len(pipe.model.memory)} entries", label="Memory", interactive=False)
        evidence = gradio.HTML()
        gradio.on([photo.change, again.click], show, photo, [caption, evidence])
        if teacher is not None:
            add.click(teach, [photo, caption], status).success(show, photo, [caption, evidence])
    return app


def import_gradio() -> Any:
    return import_extra("gradio", package="gradio", purpose="The demo")


def _as_text(error: Exception) -> str:
    return html.escape(str(error))  # Gradio shows a message as HTML, and a message may hold a file's name


class _Teacher:
    def __init__(self, pipe: CaptionPipeline, folder: Path) -> None:
        self.pipe, self.folder, self._turn = pipe, folder, threading.Lock()
        if (folder / MANIFEST).exists():
            pipe.model.memory = NeighbourMemory.load(folder)

    def teach(self, photo: Path, caption: str) -> str:
        # Named by content too, since cameras reuse names. Teaching a photo again replaces its caption.
        image_id = f"{photo.stem}-{digest_file(photo)[:8]}{photo.suffix}"
        columns = {"image_id": [image_id], "image": [str(photo)], "captions": [[caption]]}
        data = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
        with self._turn:
            model = self.pipe.model
            model.memory = add_to_memory(model.memory, data, replace=True, output_dir=self.folder, strict=True)
        return f"Added {image_id}. {len(model.memory)} entries in {self.folder}."
