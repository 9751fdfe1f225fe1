"""Damage that keeps a file's length, and folders as they were before they had checksums."""

import json

import numpy as np
from safetensors.torch import load_file, save_file


def flip_bit(file, place=-4):
    """By default the lowest bit of a number near the end, which leaves that number finite."""
    content = bytearray(file.read_bytes())
    content[place] ^= 1
    file.write_bytes(content)


def put_nan(file):
    array = np.load(file)
    array.flat[-1] = np.nan
    np.save(file, array)


def drop_checksums(folder):
    for file in folder.rglob("model.safetensors"):
        save_file({name: weight.clone() for name, weight in load_file(file).items()}, file, {"format": "pt"})
    for file in folder.rglob("manifest.json"):
        manifest = json.loads(file.read_text())
        del manifest["checksums"]
        file.write_text(json.dumps(manifest))
