"""The server's peak of resident memory under many large requests at once, on a loopback port. Linux only."""

import argparse
import base64
import io
import json
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from PIL import Image


def request_for(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG", compress_level=1)
    return json.dumps({"images": [base64.b64encode(file.getvalue()).decode()], "stream": False}).encode()


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__).parse_known_args()[1]
    noise = request_for(Image.fromarray(np.random.default_rng(0).integers(0, 256, (3463, 3463, 3), np.uint8)))
    huge = request_for(Image.new("RGB", (14_000, 14_000), "teal"))
    loads = {
        f"30 requests of {len(noise) / 1e6:.0f} MB": [noise] * 30,
        "4 PNGs of 196 megapixels": [huge] * 4,
        "both, and 4 PNGs of 60 megapixels": [noise] * 30 + [huge, request_for(Image.new("RGB", (7745, 7745)))] * 4,
    }
    command = [sys.executable, "-m", "neighbourcap", "serve", "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+", line)))

            def status_of(body: bytes) -> int:
                return httpx.post(f"{url}/api/generate", content=body, timeout=None, trust_env=False).status_code

            for name, bodies in ({"idle": []} | loads).items():
                Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # forgets the earlier peak
                with ThreadPoolExecutor(len(bodies) or 1) as pool:
                    statuses = dict(Counter(pool.map(status_of, bodies)))
                peak = int(Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0])
                print(f"{name}: {peak * 1024 / 1e9:.2f} GB, statuses {statuses}", flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
