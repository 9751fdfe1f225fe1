"""The flags that say how DATA is read, shared by every command that takes it."""

import argparse
from dataclasses import fields
from typing import Any

from ..data.options import DEFAULT_SPLIT_SEED, DataOptions


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the data").add_argument
    add("--image_dir", metavar="DIR", help="the images' folder, if they aren't with the annotations")
    add("--image_column", metavar="NAME", help="a table's column of images, or a nested field such as data.image")
    add("--caption_column", metavar="NAME", action="append", help="a table's column of captions; may be repeated")
    add("--group_column", metavar="NAME", help="a column that marks shots of one thing, which stay in one split")
    add("--features", metavar="PATH", help="precomputed regions in place of images: bottom-up TSV, .npz or .npy")
    add("--strict", action="store_true", help="refuse the data at its first problem instead of skipping that")
    add("--split_seed", metavar="N", type=int, default=DEFAULT_SPLIT_SEED, help="seed of splits that the data lacks")
    add("--resplit", action="store_true", help="ignore the data's own splits")
    add("--encoding", metavar="NAME", help="encoding of text files that aren't Unicode, such as cp1252")
    add("--allow_outside_paths", action="store_true", help="follow image paths that leave the data's folder")
    add("--allow_urls", action="store_true", help="download images that are given by URL")
    add("--skip_unedited", action="store_true", help="leave out captions that are as `neighbourcap caption` wrote them")
    add("--subset", metavar="NAME", help="the configuration of a Hub data set that has several")
    add("--data_revision", metavar="REVISION", help="the branch, tag or commit of a Hub data set")


def add_text_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--text", metavar="FILE", help="captions without photos: one a line, or rows with `captions`")


def data_options(args: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `load_captions`."""
    # A bare --revision would be taken for the model's.
    flags = {field.name: field.name for field in fields(DataOptions)} | {"revision": "data_revision"}
    return {name: getattr(args, flag) for name, flag in flags.items()}
