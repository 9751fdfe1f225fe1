"""`neighbourcap demo`: caption and teach in the browser, on this machine only."""

import argparse

from ._model_options import add_model_arguments, load_pipeline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, help="default: the first free one from 7860")
    parser.add_argument(
        "--teach_dir",
        metavar="DIR",
        help="the memory that corrections go to; default: --memory, or else my-memory, a copy of the model's",
    )
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..apps.demo import build_demo, import_gradio
    from ..memory.folder import why_read_only

    import_gradio()  # before the model, which takes a while to load
    pipe = load_pipeline(args)
    given = pipe.model.memory.folder if args.memory else None
    folder = args.teach_dir or (given if given and not why_read_only(given) else "my-memory")
    build_demo(pipe, folder).launch(server_name="127.0.0.1", server_port=args.port, share=False)
    return 0
