"""Google Takeout: a JSON file beside each photo and video."""

from ...photos.metadata.takeout import is_takeout, photo_name
from .files import AnnotationFile, register_format
from .records import Record
from .values import is_image_name, pick


@register_format("takeout", suffixes=[".json"])
def read_takeout(file: AnnotationFile) -> list[Record] | None:
    if '"photoTakenTime"' not in file.head or not is_takeout(file.json):
        return None
    name, asked = photo_name(file.path, file.json["title"]), file.options.caption_column or "description"
    captions = [pick(file.json, column) for column in (asked.split(",") if isinstance(asked, str) else asked)]
    group = str(pick(file.json, file.options.group_column) or "") if file.options.group_column else None
    return [Record(name, captions, f"{file.name}, line 1", group=group)] if is_image_name(name) else []
