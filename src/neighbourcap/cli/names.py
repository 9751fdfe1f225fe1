"""`neighbourcap names`: teach, list, rename or remove the names of pets, things and places."""

import argparse
from typing import Any

from ._printing import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str, memory: str) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False)
        command.set_defaults(parser=command)
        command.add_argument("--memory", metavar="DIR", required=True, help=memory)
        return command

    add = action("add", "teach a name from a few photos", "a new folder starts as a copy of the model's memory")
    add.add_argument("name", metavar="NAME")
    add.add_argument("photos", nargs="*", metavar="PHOTO", help="one to five photos that show it, or a folder of them")
    add.add_argument(
        "--tagged", action="append", metavar="FOLDER", help="learn from its photos that you gave NAME as a keyword"
    )
    add.add_argument("--kind", metavar="WORD", help="what it is, such as dog; default: found from the photos")
    add.add_argument(
        "--not", dest="not_photos", nargs="+", action="extend", metavar="PHOTO", help="photos that don't show it"
    )
    add.set_defaults(not_photos=[])
    add.add_argument("--model", action="append", metavar="M", help="the model that reads the photos; default: starter")
    action("list", "show the names", "a memory's folder, or a model's folder or Hub id")
    rename = action("rename", "change a name or its spelling", "a memory's or a model's folder")
    rename.add_argument("name", metavar="NAME")
    rename.add_argument("new_name", metavar="NEW")
    action("remove", "delete a name and all that is stored for it", "a memory's or a model's folder").add_argument(
        "name", metavar="NAME"
    )


def run(args: argparse.Namespace) -> int:
    print_json(_result(args))
    return 0


def _result(args: argparse.Namespace) -> Any:
    from ..models.stored_files import memory_contents

    if args.action == "list":
        return [name.info() for name in memory_contents(args.memory).names]
    from ..teaching.name_edits import remove_name, rename_name

    if args.action == "remove":
        return remove_name(args.memory, args.name)
    if args.action == "rename":
        return rename_name(args.memory, args.name, args.new_name)
    from ..teaching.names import add_name

    return add_name(
        args.memory,
        args.name,
        args.photos,
        kind=args.kind,
        not_photos=args.not_photos,
        model=args.model,
        tagged=args.tagged,
    )
