"""One small data set, and writers that save it in every layout."""

import csv
import io
import json
import re
import zlib
from urllib.parse import quote

import datasets
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from neighbourcap.data.formats.reading import read_and_report, read_splits
from neighbourcap.data.formats.records import Problems
from neighbourcap.data.options import DataOptions

CAPTIONS = {
    "bus.png": ["A red bus, parked in the rain.", 'Its sign says "Depot".'],
    "café.png": ["Größe 10,5; 20 € at the café."],
    "cat.png": ['"Tom" the cat sleeps.', "A cat's nap.", "=1 cat"],
    "dog 2.png": ["A dog runs."],
    "ship.png": ["A ship at sea.", "A ship at sea."],
}
LAYOUTS = {}


def photo(name):
    """A tiny PNG that differs from name to name."""
    stream = io.BytesIO()
    Image.frombytes("L", (2, 2), zlib.crc32(name.encode()).to_bytes(4)).save(stream, "PNG")
    return stream.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_photos(folder, names):
    for name in names:
        write(folder / name, photo(name))


def as_csv(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


def write_xlsx(path, **sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    workbook.save(path)
    return path


def pairs(captions):
    return [(name, text) for name, texts in captions.items() for text in texts]


def stem(name):
    """Spaces around a name don't count, so a stem can't end in one."""
    return re.sub(r"(?<! )\.png$", "", name)


def coco(captions, first_id=1):
    ids = {name: number for number, name in enumerate(captions, first_id)}
    return {
        "images": [{"id": number, "file_name": name} for name, number in ids.items()],
        "annotations": [{"image_id": ids[name], "caption": text} for name, text in pairs(captions)],
    }


def read(data, **options):
    """The entries by split, and the problems."""
    settings = DataOptions(**options)
    problems = Problems(settings.strict)
    return read_splits(data, settings, problems, check="whole", needs_images=True), problems.messages


def load_references(data, **options):
    """Captions by split and image id, as `score` reads them."""
    splits = read_and_report(data, options, needs_images=False)
    return {name: {entry.image_id: entry.captions for entry in entries} for name, entries in splits.items()}


def read_captions(data, **options):
    """Captions by file name, and the problems."""
    splits, problems = read(data, **options)
    return {entry.file_name: entry.captions for entries in splits.values() for entry in entries}, problems


def read_ids(data, **options):
    return {split: [entry.image_id for entry in entries] for split, entries in read(data, **options)[0].items()}


def layout(file_name):
    """Register a function that gives the content of an annotation file beside a folder of the photos."""

    def register(content):
        def save(folder, captions):
            write_photos(folder / "images", captions)
            write(folder / file_name, content(captions))

        LAYOUTS[content.__name__] = save

    return register


def folder_layout(save):
    LAYOUTS[save.__name__] = save


@layout("results_20130124.token")
def flickr_tokens(captions):
    return "".join(f"{name}#{n}\t{text}\n" for name, texts in captions.items() for n, text in enumerate(texts))


@layout("captions.txt")
def kaggle_captions(captions):
    return as_csv([("image", "caption"), *pairs(captions)])


@layout("results.csv")
def kaggle_pipes(captions):
    return "image_name| comment_number| comment\n" + "".join(f"{name}| 0| {text}\n" for name, text in pairs(captions))


@layout("dataset.json")
def karpathy(captions):
    images = [
        {"filepath": "images", "filename": name, "sentences": [{"raw": text, "tokens": ["x"]} for text in texts]}
        for name, texts in captions.items()
    ]
    return json.dumps({"images": images})


@layout("annotations/captions.json")
def coco_json(captions):
    return json.dumps(coco(captions))


@layout("images/metadata.jsonl")
def imagefolder(captions):
    return "".join(json.dumps({"file_name": name, "text": texts}) + "\n" for name, texts in captions.items())


@layout("list.tsv")
def column_per_caption(captions):
    header = ["Photo", *(f"Caption {n + 1}" for n in range(max(map(len, captions.values()))))]
    return as_csv([header, *([f"images/{name}", *texts] for name, texts in captions.items())], delimiter="\t")


@layout("frame.csv")
def lists_saved_as_text(captions):
    return as_csv([("", "file", "captions"), *((n, *item) for n, item in enumerate(captions.items()))])


@layout("bare.csv")
def no_header(captions):
    return as_csv(pairs(captions))


@layout("rows.json")
def json_list(captions):
    return json.dumps([{"image": name, "caption": text} for name, text in pairs(captions)], indent=1)


@layout("mapping.json")
def json_mapping(captions):
    return json.dumps(captions)


@layout("by_stem.json")
def mapping_without_suffixes(captions):
    return json.dumps({stem(name): texts for name, texts in captions.items()})


@layout("meta_cap.json")
def kohya_metadata(captions):
    return json.dumps({stem(name): {"caption": texts, "tags": "outdoors, day"} for name, texts in captions.items()})


@layout("translated.txt")
def tokens_with_a_language(captions):
    return "".join(f"{name}#enc#0 {text}\n" for name, text in pairs(captions))


@layout("chat.json")
def llava(captions):
    def turns(text):
        return [{"from": "human", "value": "<image>\nWhat is in the photo?"}, {"from": "gpt", "value": text}]

    return json.dumps([{"id": "x", "image": name, "conversations": turns(text)} for name, text in pairs(captions)])


@layout("export.json")
def label_studio(captions):
    def task(name, texts):
        result = [{"from_name": "caption", "type": "textarea", "value": {"text": texts}}]
        skipped = {"was_cancelled": True, "result": [result[0] | {"value": {"text": ["Given up."]}}]}
        data = {"captioning": f"/data/upload/3/0a1b2c3d-{quote(name)}"}
        return {"data": data, "annotations": [{"result": result}, skipped], "created_at": "2024-05-01T09:00:00Z"}

    return json.dumps([task(*item) for item in captions.items()])


@folder_layout
def xlsx(folder, captions):
    write_photos(folder, captions)
    write_xlsx(folder / "list.xlsx", Photos=[["Our photos"], [], ["Image ", "DESCRIPTION"], *pairs(captions)])


@folder_layout
def parquet_with_names(folder, captions):
    write_photos(folder, captions)
    pq.write_table(pa.table({"image": list(captions), "captions": list(captions.values())}), folder / "t.parquet")


@folder_layout
def parquet_with_photos(folder, captions):
    images = [{"bytes": photo(name), "path": name} for name in captions]
    pq.write_table(pa.table({"image": images, "captions": list(captions.values())}), folder / "t.parquet")


@folder_layout
def sidecars(folder, captions):
    write_photos(folder, captions)
    for name, texts in captions.items():
        write((folder / name).with_suffix(".txt"), "\n".join(texts))


@folder_layout
def saved_dataset(folder, captions):
    images = [{"bytes": photo(name), "path": name} for name in captions]
    dataset = datasets.Dataset.from_dict({"image": images, "captions": list(captions.values())})
    dataset.cast_column("image", datasets.Image()).save_to_disk(folder)
