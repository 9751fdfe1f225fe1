"""A text file beside each image, with a caption a line. It is a layout of a folder, not the format of a file."""

from collections.abc import Iterator
from pathlib import Path

from ...errors import DataError
from .files import AnnotationFile
from .options import DataOptions
from .records import Problems, Record, Source
from .values import fold


def read_sidecars(
    root: Path, images: list[str], texts: list[Path], options: DataOptions, problems: Problems
) -> tuple[Source | None, list[Path]]:
    """The captions in `photo.txt` or `photo.jpg.txt`, if there are any, and the files that are something else."""
    by_stem = {fold(str(path.with_suffix(""))): path for path in texts if path.suffix.lower() == ".txt"}
    sidecars = {image: by_stem.get(fold(image)) or by_stem.get(fold(image.rpartition(".")[0])) for image in images}
    used = {path for path in sidecars.values() if path}
    others = [path for path in texts if path not in used]
    # Beside an annotation file, a text for only a few of the images is a note.
    if not used or (2 * len(used) < len(images) and any(path.suffix.lower() != ".txt" for path in others)):
        return None, texts
    if options.group_column:
        raise DataError("--group_column needs a table; a .txt beside each image has no columns.")

    def records() -> Iterator[Record]:
        for image, path in sidecars.items():
            name = Path(image).relative_to(root).as_posix()
            if path is None:
                problems.add(name, "image without caption", "it has no .txt beside it")
                continue
            file = AnnotationFile(path, path.relative_to(root).as_posix(), options, problems)
            lines = [(number, line) for number, line in enumerate(file.text.split("\n"), 1) if line.strip()]
            for number, line in lines or [(1, "")]:
                yield Record(name, [line], f"{file.name}, line {number}")

    return Source("the .txt files beside the images", records(), root), others
