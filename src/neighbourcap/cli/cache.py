"""`neighbourcap cache`: show the feature caches, or remove some."""

import argparse
import json
import shutil

from ..errors import SettingError, unknown_choice


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "prune"), default="show")
    parser.add_argument("ids", nargs="*", metavar="ID", help="the caches to prune, by id or backbone")
    parser.add_argument("--all", action="store_true", help="prune every cache, and large models' answers too")
    parser.add_argument("--cache_dir", metavar="DIR", help="default: $NEIGHBOURCAP_CACHE, else $HF_HOME/neighbourcap")


def run(args: argparse.Namespace) -> int:
    from ..photos.cache.feature_cache import cache_root, list_caches, prune_cache

    if args.action == "prune":
        if not args.ids and not args.all:
            raise SettingError("Name the caches to prune, or give --all. `neighbourcap cache` lists them.")
        caches = list(list_caches(args.cache_dir))
        names = {cache[key] for cache in caches for key in ("id", "backbone") if cache[key]}
        if unknown := set(args.ids) - names:
            raise unknown_choice("cache", min(unknown), names)
        for cache in caches:
            if args.all or cache["id"] in args.ids or cache["backbone"] in args.ids:
                prune_cache(cache["id"], args.cache_dir)
        if args.all:
            from ..captioning.kept import FILE

            (cache_root(args.cache_dir) / FILE).unlink(missing_ok=True)  # large models' answers
        if caches:
            from ..library.finished import FOLDER
            from ..photos.cache.known_photos import KnownPhotos

            KnownPhotos(args.cache_dir).forget_missing_files()
            shutil.rmtree(cache_root(args.cache_dir) / FOLDER, ignore_errors=True)
    caches = list(list_caches(args.cache_dir))
    total = sum(cache["bytes"] for cache in caches)
    print(json.dumps({"folder": str(cache_root(args.cache_dir)), "bytes": total, "caches": caches}, indent=2))
    return 0
