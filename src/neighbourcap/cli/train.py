"""`neighbourcap train`: any setting of a recipe is a flag."""

import argparse
import json
import logging
from pathlib import Path
from typing import Any

from ..training.plan.catalogue import recipe_names, setting_names
from ._data_options import add_data_arguments, add_text_argument, data_options

logger = logging.getLogger(__name__)
_THEN = "then."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a folder, an annotation file or a Hub data set id")
    parser.add_argument("--output_dir", metavar="DIR", help="where the model goes")
    parser.add_argument("--recipe", help=f"a YAML file, or one of: {', '.join(recipe_names())}")
    parser.add_argument(
        "--then", metavar="RECIPE", help="a second stage, such as scst, or none; --then.KEY VALUE sets its settings"
    )
    add_text_argument(parser)
    add_data_arguments(parser)
    names = [name for name in setting_names() if name not in ("output_dir", "strict")]
    switches = {name for name, is_switch in setting_names().items() if is_switch}
    parser.epilog = f"Any setting is a flag, --KEY VALUE (see docs/training.md and docs/models.md): {', '.join(names)}."
    for name in (prefix + name for name in names for prefix in ("", _THEN)):
        switch: dict[str, Any] = {"nargs": "?", "const": "true"} if name.removeprefix(_THEN) in switches else {}
        parser.add_argument(
            f"--{name}", dest=f"set:{name}", default=argparse.SUPPRESS, help=argparse.SUPPRESS, **switch
        )


def run(args: argparse.Namespace) -> int:
    from ..data.loading import load_captions, load_uncarved
    from ..data.processes import Processes
    from ..data.text.reading import read_text
    from ..training.publishing.hub import PushError
    from ..training.stages import STYLE_PHOTOS, may_teach_a_style, plan_stages, run_stages

    given = {name.removeprefix("set:"): value for name, value in vars(args).items() if name.startswith("set:")}
    given |= {name: getattr(args, name) for name in ("output_dir", "strict") if getattr(args, name)}
    flags = {name: value for name, value in given.items() if not name.startswith(_THEN)}
    then_flags = {name.removeprefix(_THEN): value for name, value in given.items() if name.startswith(_THEN)}
    stages = plan_stages(args.recipe or "default", flags, args.then, then_flags)
    processes = Processes.launched()
    text = None if args.text is None else list(read_text(args.text, args.strict, args.encoding).values())
    may_be_style = may_teach_a_style(args.recipe, flags, args.then) and text is None
    data = load_uncarved(args.data, **data_options(args)) if may_be_style else {}
    if 0 < len(data.get("train", ())) <= STYLE_PHOTOS:
        logger.info("With only %d photos, this uses the short `style` recipe.", len(data["train"]))
        stages = plan_stages("style", flags, None, then_flags)
    else:
        data = load_captions(args.data, **data_options(args))
    scores = None
    try:
        name = Path(args.data).resolve().stem if Path(args.data).exists() else args.data
        scores = run_stages(stages, data, name, text)
    except PushError as error:
        scores = error.scores
        raise
    finally:
        if scores and processes.is_main:
            print(json.dumps(scores, indent=2))
    return 0
