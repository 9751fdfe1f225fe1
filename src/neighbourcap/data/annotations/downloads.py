"""Images that annotations give by URL, fetched only on request and kept in the Hugging Face cache."""

import re
from urllib.parse import unquote, urlsplit

import requests
from huggingface_hub import cached_assets_path, constants

from ...errors import DataError
from ...storage import atomic_path, digest_bytes

MAX_DOWNLOAD_BYTES = 256 * 2**20
TIMEOUT_SECONDS = 30


def download_image(url: str) -> str:
    """The path of the image's copy in the cache."""
    if not url.lower().startswith(("http://", "https://")):
        raise DataError(f"{url[:200]}: only http and https addresses are fetched")
    try:
        name = re.sub(r"[^\w.-]", "_", unquote(urlsplit(url).path.rpartition("/")[2]))[-50:].lstrip(".")
        target = cached_assets_path("neighbourcap", "images") / digest_bytes(url.encode()) / (name or "image")
        if target.is_file():
            return str(target)
        if constants.HF_HUB_OFFLINE:
            raise ValueError("it isn't in the cache, and HF_HUB_OFFLINE is set")
        content = _fetch(url)
    except (requests.RequestException, ValueError) as error:
        raise DataError(f"{url}: {error}") from error
    with atomic_path(target) as partial:
        partial.write_bytes(content)
    return str(target)


def _fetch(url: str) -> bytearray:
    content = bytearray()
    with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
        response.raise_for_status()
        for chunk in response.iter_content(2**16):
            content += chunk
            if len(content) > MAX_DOWNLOAD_BYTES:
                raise ValueError(f"it is larger than {MAX_DOWNLOAD_BYTES // 2**20} MiB")
    return content
