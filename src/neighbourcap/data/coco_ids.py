"""COCO numbers its images, and writes the number into each file's name: COCO_val2014_000000391895.jpg."""

import re

_COCO_STEM = re.compile(r"(?:COCO_[a-z-]+[0-9]{4}_)?([0-9]{12})", re.IGNORECASE)


def image_id_of(stem: str) -> str:
    """The id for a file name without its suffix: the number in a COCO name, and any other name as it is."""
    coco_name = _COCO_STEM.fullmatch(stem)
    return str(int(coco_name[1])) if coco_name else stem


def coco_id(image_id: str) -> int | str:
    """An integer for plain digits and for a COCO file name, with or without `.jpg`."""
    if coco_name := _COCO_STEM.fullmatch(image_id.removesuffix(".jpg")):
        return int(coco_name[1])
    return int(image_id) if re.fullmatch("[0-9]{1,255}", image_id) else image_id
