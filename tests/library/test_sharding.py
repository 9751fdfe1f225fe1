"""Two real processes under `accelerate launch`."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import toy_world

import neighbourcap
from neighbourcap.cli.main import main

# A refused job, a whole one, and one during which the second process is killed.
SCRIPT = """
import json, os, signal, sys
from pathlib import Path
from neighbourcap import Reader
from neighbourcap.cli.main import main

rank, seen, extract = os.environ["RANK"], [], Reader.extract

def counted(self, images):
    seen.extend(image for image in images if image.pixels)
    if rank == "1" and Path("done-1.json").exists() and len(seen) > 9:
        os.kill(os.getpid(), signal.SIGKILL)
    return extract(self, images)

Reader.extract = counted
command = ["caption", "--model", sys.argv[1], "--batch_size", "2", "--sidecar", "txt", "--output"]
statuses = [main([*command, "refused.csv", "bad", "--strict"]), main([*command, "whole.csv", "whole"])]
Path(f"done-{rank}.json").write_text(json.dumps([statuses, len(seen)]))
seen.clear()
os.environ["NEIGHBOURCAP_CACHE"] += "-later"
main([*command, "killed.csv", "killed"])
"""


def rows_of(name):
    with Path(f"{name}.csv").open(encoding="utf-8", newline="") as stream:
        return [(row["image_id"], row["caption"]) for row in csv.DictReader(stream)]


def sidecars_of(name):
    return [(file.stem, file.read_text().strip()) for file in sorted(Path(name).glob("*.txt"))]


def test_two_processes_share_a_folder_and_one_continues_after_a_kill(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEIGHBOURCAP_CACHE", str(tmp_path / "cache"))
    model, rng = str(Path(__file__).parents[1] / "stored/v1/run"), np.random.default_rng(0)
    for name in ("whole", "bad"):
        Path(name).mkdir()
    files = [Path("whole", f"{number:02}.png") for number in range(37)]
    for file in files:
        toy_world.draw_photo(rng.choice(list(toy_world.COLOURS)), rng.choice(list(toy_world.GROUNDS)), rng).save(file)
    expected = [
        (f.stem, r["generated_text"]) for f, (r,) in zip(files, neighbourcap.pipeline(model)(files), strict=True)
    ]
    shutil.copytree("whole", "killed")
    for name in ("whole/zz.jpg", "bad/a.jpg", "bad/b.jpg"):
        Path(name).write_text("no photo")
    Path("script.py").write_text(SCRIPT)

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = "--multi_gpu --num_processes 2 --num_machines 1 --mixed_precision no --dynamo_backend no"
    options += f" --main_process_ip 127.0.0.1 --main_process_port {port}"
    launched = subprocess.run(
        [sys.executable, "-m", "accelerate.commands.launch", *options.split(), "script.py", model],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "SIGKILL" in launched.stderr, launched.stderr
    assert [json.loads(Path(f"done-{rank}.json").read_text()) for rank in "01"] == [[[2, 1], 19], [[0, 0], 18]]
    assert launched.stderr.count("a.jpg") == launched.stderr.count("zz.jpg") == launched.stdout.count("whole/00") == 1
    assert rows_of("whole") == sidecars_of("whole") == expected
    assert rows_of("killed") == sidecars_of("killed") == expected[:16]

    capsys.readouterr()
    assert main(["caption", "killed", "--model", model, "--sidecar", "txt", "--output", "killed.csv"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 37 - 16
    assert rows_of("killed") == sidecars_of("killed") == expected
