"""`neighbourcap publish`: a model and its card go to the Hub."""

import argparse
import logging
from pathlib import Path

from ..errors import StorageError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repo_id", metavar="REPO", help="name, or user/name")
    parser.add_argument("--model", action="append", required=True, metavar="M", help="repeat it for an ensemble")
    parser.add_argument("--card", metavar="DIR", help="a folder with a README.md; default: the model's own")
    parser.add_argument("--private", action="store_true", help="an existing public repository is then refused")


def run(args: argparse.Namespace) -> int:
    from ..models.ensemble import load_captioner
    from ..models.stored_files import CARD_FILE
    from ..models.uploading import naming_refusal

    model, card = load_captioner(args.model), args.card
    if card is None and len(args.model) == 1 and Path(args.model[0], CARD_FILE).is_file():
        card = args.model[0]
    if card is None:
        logger.warning("The model has no card, and goes without one. --card names one.")
    if model.memory:
        logger.warning("The model's memory goes with it, and holds its captions as text.")
    if model.memory is not None and model.memory.names:
        logger.warning("The names in its memory go with it, and so do the file names and regions of their photos.")
    with naming_refusal(args.repo_id, StorageError):
        commit = model.push_to_hub(args.repo_id, private=args.private or None, card=card)
    print(commit.repo_url)
    return 0
