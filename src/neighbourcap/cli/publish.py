"""`neighbourcap publish`: a model and its card go to the Hub."""

import argparse
import logging
from pathlib import Path

from ..errors import SettingError, StorageError
from ._printing import print_rows

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", metavar="RUN", help="the model's folder; several make an ensemble")
    parser.add_argument("repo_id", metavar="REPO", help="name, or user/name")
    parser.add_argument("--model", action="append", default=[], metavar="M", help="another way to name a RUN")
    parser.add_argument("--card", metavar="DIR", help="a folder with a README.md; default: the model's own")
    parser.add_argument("--private", action="store_true", help="an existing public repository is then refused")
    parser.add_argument("--dry_run", action="store_true", help="list the files and their sizes, and upload nothing")
    parser.add_argument("--without_memory", action="store_true", help="leave the whole memory out")
    parser.add_argument(
        "--with_taught", action="store_true", help="upload your names, corrections and added photos too"
    )
    parser.add_argument("--with_file_names", action="store_true", help="keep the photos' file names as their ids")


def run(args: argparse.Namespace) -> int:
    from ..models.ensemble import load_captioner
    from ..models.stored_files import CARD_FILE
    from ..models.uploading import naming_refusal

    if not (runs := [*args.runs, *args.model]):
        raise SettingError("Name the model and then the repository: neighbourcap publish RUN REPO")
    if args.without_memory and args.with_taught:
        raise SettingError("What was taught is in the memory, so --with_taught can't go with --without_memory.")
    model, card = load_captioner(runs), args.card
    if card is None and len(runs) == 1 and Path(runs[0], CARD_FILE).is_file():
        card = runs[0]
    if card is None:
        logger.warning("The model has no card, and goes without one. --card names one.")
    if model.memory and not args.without_memory:
        logger.warning("The model's memory goes with it, and holds its captions as text.")
    options = {name: getattr(args, name) for name in ("dry_run", "without_memory", "with_taught", "with_file_names")}
    with naming_refusal(args.repo_id, StorageError):
        result = model.push_to_hub(args.repo_id, private=args.private or None, card=card, **options)
    print_rows([(name, str(size)) for name, size in result.items()] if args.dry_run else [[str(result.repo_url)]])
    return 0
