"""Telling what cameras and programs put into a description from a person's words."""

import re

# Nobody types these, so they are filler in whichever field a program has copied them to.
_STOCK_PHRASE = re.compile(
    r"(KONICA MINOLTA |[A-Z&-]+ )?DIGITAL (STILL )?CAMERA|SONY DSC|SAMSUNG (CSC|CAMERA PICTURES)|Exif_JPEG_\w+"
    r"|DCIM[\\/]\w+([\\/][\w.]*)?|<[^<>]+(Samsung|SAMSUNG)[^<>]*>"
)
# These could be a person's in any field but EXIF's. Most are the shooting modes of Huawei's phones.
_IN_EXIF = re.compile(
    r"SAMSUNG|default|My beautiful picture|Created with (The )?GIMP|Processed with VSCO.*|Maker:.*,Date:.*"
    r"|_?cuva|dav|dig|cof|mde|rpt|qrf|ptr|smacap|[rs]?hdr(pl)?|sdr|(oz)?(nor|edf)([A-Z]{2})?|(bt[rfy]|fbt)(mdn|hdr)?"
)
_CAMERA_WORDS = frozenset(
    "camera cam digital still image picture photo exif jpeg jpg dsc dcf csc by with ver".split()  # noqa: SIM905
)
_PROGRAMS_DATA = re.compile(
    r"<[?\w].*>|\{\s*\".*\}|[\w.]+=\S.*|.*[|;\n]\s*\w+ ?= ?\S.*[|;\n]\s*\w+ ?= ?\S.*", re.DOTALL
)
_CODE = re.compile(r"[^a-z]+|[^\sA-Z]\S*|\S*[\d_]\S*")  # capitals, or one word that isn't spelt like a name
_SHOOTING_MODE = re.compile(r"_?[a-z]{3,12}[A-Z]{0,3}")


def is_stock_phrase(text: str) -> bool:
    return bool(_STOCK_PHRASE.fullmatch(text))


def is_camera_filler(description: str, camera: str) -> bool:
    """Whether an EXIF description surely says nothing. `camera` is the make, the model and the software."""
    if not description.strip(" ?*._-") or is_stock_phrase(description) or _IN_EXIF.fullmatch(description):
        return True
    words, own = re.findall(r"[^\W_]+", description), set(re.findall(r"[^\W_]+", f"{camera} {camera.upper()}"))
    named = [word for word in words if word in own and not word.isdigit()]
    usual = [word for word in words if word.lower() in _CAMERA_WORDS]
    is_all_known = all(word in named or word in usual or word.isdigit() for word in words)
    return is_all_known and bool(named or (usual and (len(usual) > 1 or description.isupper())))


def is_programs_data(description: str) -> bool:
    """Such as the header by which ImageJ knows a stack of images."""
    return bool(_PROGRAMS_DATA.fullmatch(description))


def could_be_a_code(description: str) -> bool:
    return bool(_CODE.fullmatch(description)) and description.isascii()


def is_shooting_mode(description: str, camera: str) -> bool:
    return camera.lower().startswith(("huawei", "honor")) and bool(_SHOOTING_MODE.fullmatch(description))
