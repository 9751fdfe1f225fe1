"""`neighbourcap memory`: build, edit, describe or export a memory."""

import argparse
import json
from pathlib import Path
from typing import Any

from ..errors import SettingError
from ..memory.distances import METRICS
from ._data_options import add_data_arguments, add_text_argument, data_options

_MEMORY = "a memory's folder, a model's folder or Hub id, or `starter`"
_DATA = "a folder, an annotation file, a Hub data set, or one photo"
_COPY = "leave DIR as it is, and write an edited copy there"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False)
        command.set_defaults(parser=command)
        if name != "build":
            command.add_argument("memory", metavar="DIR", help=_MEMORY)
        return command

    build, add = (
        action("build", "make a memory of captioned photos"),
        action("add", "add captioned photos, or captions alone"),
    )
    build.add_argument("--output_dir", metavar="DIR", required=True)
    build.add_argument("--model", metavar="M", help="the model that it must fit; default: the default recipe's")
    build.add_argument("--metric", choices=METRICS, help="default: the model's")
    add.add_argument("--replace", action="store_true", help="replace entries that have the same id")
    add.add_argument("--output_dir", metavar="COPY", help=_COPY)
    build.add_argument("data", metavar="DATA", help=_DATA)
    add.add_argument("data", metavar="DATA", nargs="?", help=_DATA)
    for command in (build, add):
        add_text_argument(command)
        command.add_argument("--caption", action="append", help="the caption of one photo; may be repeated")
        command.add_argument("--split", default="train", help="of data that has splits: train (default), ..., all")
        command.add_argument("--cache_dir", metavar="DIR", help="the feature cache")
        add_data_arguments(command)

    remove = action("remove", "delete entries")
    remove.add_argument("ids", nargs="+", metavar="ID")
    remove.add_argument("--output_dir", metavar="COPY", help=_COPY)
    action("info", "describe a memory").add_argument("--ids", action="store_true", help="list the entries' ids too")
    export = action("export", "write a memory as an ordinary data set")
    export.add_argument("--output_dir", metavar="DIR", required=True)
    export.add_argument("--image_dir", metavar="DIR", help="where the photos are, if they have moved")
    export.add_argument("--cache_dir", metavar="DIR", help="the feature cache, which knows where they were")


def run(args: argparse.Namespace) -> int:
    print(json.dumps(_result(args), indent=2))
    return 0


def _result(args: argparse.Namespace) -> dict[str, Any]:
    from ..models.stored_files import memory_contents

    if args.action == "info":
        memory = memory_contents(args.memory)
        return memory.info() | ({"ids": memory.image_ids} if args.ids else {})
    from ..photos.images import IMAGE_SUFFIXES
    from ..teaching.memory_edits import add_to_memory, build_memory, remove_from_memory
    from ..teaching.memory_export import export_memory

    if args.action == "export":
        return export_memory(args.memory, args.output_dir, image_dir=args.image_dir, cache_dir=args.cache_dir)
    if args.action == "remove":
        return remove_from_memory(args.memory, args.ids, output_dir=args.output_dir).info()
    if args.caption and args.data is None:
        raise SettingError(
            "--caption describes one photo. Name it, or put captions without photos into a file for --text."
        )
    if not args.caption and Path(args.data or "").suffix.lower() in IMAGE_SUFFIXES:
        raise SettingError(f"{args.data} is one photo. Say what it shows with --caption.")
    data = {args.data: args.caption} if args.caption else args.data
    options = {"text": args.text, "split": args.split, "cache_dir": args.cache_dir, **data_options(args)}
    if args.action == "build":
        return build_memory(data, args.output_dir, args.model, metric=args.metric, **options).info()
    return add_to_memory(args.memory, data, replace=args.replace, output_dir=args.output_dir, **options).info()
