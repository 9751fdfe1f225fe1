"""Getting a backbone's weights from the Hub: saying how large they are, and leaving out a text tower."""

import hashlib
import json
import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url, is_offline_mode, try_to_load_from_cache
from huggingface_hub.utils import build_hf_headers, http_stream_backoff, httpx
from tqdm.auto import tqdm

from ..errors import StorageError
from ..storage import atomic_path, remove_partials

logger = logging.getLogger(__name__)
_WEIGHTS = "model.safetensors"
_LENGTH_BYTES = 8  # a safetensors file begins with the length of its header
_RANGES_REFUSED = (416, 501)
_MOST_IDLE_TRIES = 5


class Tower(NamedTuple):
    """The vision tensors at the end of a safetensors file."""

    header_end: int
    start: int
    end: int
    sha256: str  # of the file's header and then the tower


# The Hub has checksums of whole files only, so a part is fetched only where its own is known.
TOWERS = {
    ("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"): Tower(
        49_024, 1_129_264_008, 1_500_800_904, "6fe38e4e77df5f63da0f0ab0b38bacd10f13122921b8c28c7d2926ad9701c3d9"
    )
}


class _NoRangesError(Exception):
    """The server gives only whole files."""


def weights_source(name: str, options: dict[str, Any]) -> str:
    """What to load the weights from: the folder of a tower, which is fetched if need be, or else `name`."""
    revision, cache_dir = options.get("revision"), options.get("cache_dir")
    if Path(name).is_dir() or options.get("subfolder"):
        return name
    if try_to_load_from_cache(name, _WEIGHTS, cache_dir=cache_dir, revision=revision) is not None:
        return name
    folder = Path(cache_dir or constants.HF_ASSETS_CACHE, "neighbourcap", "towers", str(revision))
    if (tower := TOWERS.get((name, str(revision)))) and (folder / _WEIGHTS).is_file():
        return str(folder)
    if options.get("local_files_only") or is_offline_mode():
        return name
    url, token = hf_hub_url(name, _WEIGHTS, revision=revision), options.get("token")
    if tower is not None:
        with suppress(_NoRangesError):
            _announce(f"the vision tower of {name}", tower.end - tower.start)
            _fetch_tower(url, build_hf_headers(token=token), tower, folder)
            return str(folder)
    announce_whole(name, options)
    return name


def announce_whole(name: str, options: dict[str, Any], reason: str = "") -> None:
    """Say how large a backbone's weights are, if they are about to be downloaded."""
    where = {"revision": options.get("revision")}
    if (
        Path(name).is_dir()
        or is_offline_mode()
        or options.get("local_files_only")
        or try_to_load_from_cache(name, _WEIGHTS, options.get("cache_dir"), **where)
    ):
        return
    with suppress(OSError, httpx.HTTPError):  # loading will say what is wrong
        size = get_hf_file_metadata(hf_hub_url(name, _WEIGHTS, **where), token=options.get("token")).size
        _announce(f"all of {name}", size or 0, reason)


def _announce(what: str, size: int, reason: str = "") -> None:
    notice = f"{reason} Downloading {what} from the Hugging Face Hub, once: {round(size / 1e6)} MB."
    logger.warning("%s", notice.lstrip())


def _fetch_tower(url: str, headers: dict[str, str], tower: Tower, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".download.lock"):
        if (folder / _WEIGHTS).is_file():  # another process was at it
            return
        remove_partials(folder)
        download = folder / "download.incomplete"
        try:
            _download(url, headers, [range(tower.header_end), range(tower.start, tower.end)], download)
        except httpx.HTTPError as error:
            raise StorageError(f"The backbone's download broke off: {error}. Try again to continue it.") from error
        except _NoRangesError:
            download.unlink()
            raise
        with download.open("rb") as stream:
            is_whole = hashlib.file_digest(stream, "sha256").hexdigest() == tower.sha256
        if is_whole:
            _write_safetensors(download, tower, folder / _WEIGHTS)
        download.unlink()
        if not is_whole:
            raise StorageError(f"What came from {url} has the wrong checksum, and was deleted. Try again.")


def _download(url: str, headers: dict[str, str], parts: list[range], file: Path) -> None:
    """Append what `file` still lacks of the byte ranges."""
    total = sum(map(len, parts))
    with file.open("ab") as stream, tqdm(total=total, initial=stream.tell(), unit="B", unit_scale=True, delay=1) as bar:
        there = stream.tell()
        for part in parts:
            lacking, there = part[there:], max(0, there - len(part))
            for chunk in _chunks(url, headers, lacking):
                bar.update(stream.write(chunk))


def _chunks(url: str, headers: dict[str, str], lacking: range) -> Iterator[bytes]:
    """Asks again for the rest after a break. The Hub client's retries would keep a whole file sent for a range."""
    idle_tries = 0
    while lacking:
        idle_tries += 1
        span, timeout = f"{lacking[0]}-{lacking[-1]}", constants.HF_HUB_DOWNLOAD_TIMEOUT
        asked = headers | {"Range": f"bytes={span}", "Accept-Encoding": "identity"}
        try:
            with http_stream_backoff("GET", url, headers=asked, timeout=timeout, retry_on_exceptions=()) as response:
                if response.status_code not in _RANGES_REFUSED:
                    response.raise_for_status()
                if not response.headers.get("Content-Range", "").startswith(f"bytes {lacking[0]}-"):
                    raise _NoRangesError
                for chunk in response.iter_bytes():
                    yield chunk[: len(lacking)]
                    lacking, idle_tries = lacking[len(chunk) :], 0
            if lacking:
                raise httpx.ReadError("the answer ended early")
        except httpx.TransportError as error:
            if idle_tries >= _MOST_IDLE_TRIES:
                raise
            logger.warning("The download broke off (%s), and is being continued.", error)
            time.sleep(idle_tries)


def _write_safetensors(download: Path, tower: Tower, target: Path) -> None:
    """The tower's bytes under a header that lists only its tensors."""
    with download.open("rb") as source, atomic_path(target) as partial, partial.open("wb") as stream:
        tensors, skipped = json.loads(source.read(tower.header_end)[_LENGTH_BYTES:]), tower.start - tower.header_end
        kept = {"__metadata__": tensors.pop("__metadata__", {})}
        for name, tensor in tensors.items():
            if tensor["data_offsets"][0] >= skipped:
                kept[name] = tensor | {"data_offsets": [offset - skipped for offset in tensor["data_offsets"]]}
        header = json.dumps(kept).encode()
        header += b" " * (-(_LENGTH_BYTES + len(header)) % 64)  # so that the mapped tensors are aligned
        stream.write(len(header).to_bytes(_LENGTH_BYTES, "little") + header)
        shutil.copyfileobj(source, stream)
