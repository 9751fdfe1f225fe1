"""A Gradio app for hosting a model: caption a photo, see the evidence, and teach a correction to the memory."""

import os
import threading
from pathlib import Path
from typing import Any

from ..captioning.pipeline import CaptionPipeline, as_pipeline
from ..errors import NeighbourcapError, SettingError, import_extra
from .explanation import render_evidence, section_of
from .showing import message_about
from .teacher import Teacher


def build_demo(model: Any = None, teach_dir: str | os.PathLike[str] | None = "my-memory") -> Any:
    """A `gradio.Blocks`. `model` may be a pipeline.

    Corrections go to the memory in `teach_dir`, which starts as a copy of the model's. With None, nobody can teach.
    """
    gradio = import_extra("gradio", package="gradio", purpose="The demo")
    pipe = as_pipeline(model)
    check_takes_photos(pipe)
    teacher = None if teach_dir is None or pipe.reader.memory is None else Teacher(pipe, Path(teach_dir))
    turn = threading.Lock()

    def say(text: str = "") -> Any:
        return gradio.update(value=text, visible=bool(text))  # plain text, since it may hold a file's name

    def show(file: str | None) -> tuple[Any, str, Any]:
        """The caption, the evidence and the message. A caption is replaced only by another one."""
        if file is None:
            return gradio.skip(), "", say()
        try:
            pipe.reload_memory()
            section = section_of(pipe, file)
        except NeighbourcapError as error:
            return gradio.skip(), "", say(message_about(error, Path(file)))
        return section["generated_text"], render_evidence(section, with_header=True), say()

    def show_again(file: str | None) -> tuple[Any, str, Any]:
        return show(file) if file else (gradio.skip(), "", say("Choose a photo first."))

    def teach(file: str | None, caption: str) -> tuple[Any, Any]:
        assert teacher is not None
        if file is None or not caption.strip():
            return gradio.skip(), say("Choose a photo and write its caption first.")
        try:
            with turn:
                teacher.teach(Path(file), caption.strip())
        except NeighbourcapError as error:
            return gradio.skip(), say(message_about(error, Path(file)))
        return show(file)[1], say(f"Added your caption of {Path(file).name}.")

    def count() -> str:
        assert teacher is not None
        with turn:
            teacher.refresh()
        return f"{len(pipe.reader.memory)} entries"

    with gradio.Blocks(title="neighbourcap", analytics_enabled=False) as app:
        gradio.Markdown("# neighbourcap\nDrop a photo to see its caption and the evidence for it.")
        with gradio.Row():
            # gradio.Image decodes the file itself, and knows fewer kinds. The evidence shows the photo.
            photo = gradio.File(label="Photo", height=200)
            with gradio.Column():
                caption = gradio.Textbox(label="Caption", lines=2, interactive=teacher is not None)
                again = gradio.Button("Caption again")
                if teacher is not None:
                    add = gradio.Button("Add this caption to the memory")  # the primary colour lacks contrast
                    memory = gradio.Textbox(label="Memory", interactive=False)
        message = gradio.Textbox(label="Message", interactive=False, visible=False)
        evidence = gradio.HTML()
        photo.change(show, photo, [caption, evidence, message])
        again.click(show_again, photo, [caption, evidence, message])
        if teacher is not None:
            add.click(teach, [photo, caption], [evidence, message]).then(count, None, memory)
            app.load(count, None, memory)
    return app


def check_takes_photos(pipe: CaptionPipeline) -> None:
    if not pipe.reader.takes_photos:
        raise SettingError("This model was trained on precomputed regions, so it can't caption photos in a demo.")
