"""Processor time of the review page's requests in a large folder, which is made of links to a few photos.

python scripts/benchmark_review.py PHOTOS --count 20000
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import neighbourcap
from neighbourcap.apps.review.photo import id_of
from neighbourcap.apps.review.session import Session, Shown

PER_FOLDER, ACCEPTED = 500, 200


def timed(what: str, work: Callable[[], Any], count: int = 1) -> Any:
    began, result = time.process_time(), work()
    print(f"{what}: {1000 * (time.process_time() - began) / count:,.0f} ms", flush=True)
    return result


def filled(session: Session, distinct: int) -> None:
    """Only the first link to each photo is captioned, and the others get copies of that."""
    gallery = session.gallery
    items = list(gallery.unread)
    for _ in items[distinct:]:
        gallery.unread.pop()
    timed("Captioning a photo", lambda: list(iter(gallery.step, False)), distinct)
    first = {photo.item.file.resolve(): photo for photo in gallery.photos.values()}
    for item in items[distinct:]:
        photo = first[item.file.resolve()]
        own = replace(item, picture=photo.item.picture)
        gallery.photos[id_of(item.path)] = replace(photo, id=id_of(item.path), name=item.file.name, item=own)


def measure(session: Session) -> None:
    views = session.views
    timed("A page of the grid", lambda: [json.dumps(views.page("todo", "", [], 0, [])) for _ in range(10)], 10)
    photos = [Shown(**each) for each in timed("Selecting all", lambda: views.everything("todo", "", []))]
    timed("Opening a photo with its evidence", lambda: session.open(photos[0].id))
    answer = timed("Accepting, for each of many", lambda: session.accept_many(photos[-ACCEPTED:]), ACCEPTED)
    assert not answer["left"], answer["left"]
    timed("Undoing, for each of many", lambda: session.take_back(answer["undo"]), ACCEPTED)
    for which, photo in (("The first", photos[0]), ("A later", photos[1])):
        timed(f"{which} correction", lambda photo=photo: session.correct(photo.id, photo.version, "A rainy day."))
    timed("Teaching a name", lambda: session.naming.teach_name(photos[2].id, "Rex", "dog"))
    for which in ("The first", "A later"):
        timed(f"{which} search by a name", lambda: session.search("Rex"))
    asked = timed("Asking about a name", lambda: session.naming.ask_about("Rex"))
    no = [each for each in asked["found"] if each not in asked["chosen"]]
    timed("Learning from the answers", lambda: session.naming.answer_about("Rex", asked["chosen"], no))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder, of whose JPEG files a hundred are used")
    parser.add_argument("--count", type=int, default=20_000)
    args = parser.parse_args()
    files = sorted(args.photos.resolve().rglob("*.jpg"))[:100]
    writing = {"sidecar": "xmp", "embed": False, "keywords": True, "prefix": ""}
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(args.count):
            link = Path(scratch, "photos", f"{number // PER_FOLDER:04}", f"{number:07}.jpg")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(files[number % len(files)])
        pipe = neighbourcap.pipeline()
        session = timed("Starting", lambda: Session(pipe, Path(scratch, "photos"), Path(scratch, "memory"), writing))
        with closing(session):
            filled(session, len(files))
            measure(session)


if __name__ == "__main__":
    main()
