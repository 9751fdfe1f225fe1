"""The real Hub client against a stand-in. It reads its endpoint on import, so it runs in a process of its own."""

import json
import os
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from stand_in_hub import TOKEN, running_hub
from toy_world import same_weights

import neighbourcap

STALE = ["member-0/model.safetensors", "member-1/memory/segment-a.keys.npy", "memory/segment-a.keys.npy"]
STALE += ["run/memory/segment-a.keys.npy"]
USERS_OWN = ["notes.md", "member-list/names.txt", "last-year/memory/segment-a.keys.npy"]
CLIENT = """
import contextlib, io, json, os, signal, sys
from huggingface_hub import constants
assert constants.ENDPOINT.startswith("http://127.0.0.1:")
from transformers import pipeline
import neighbourcap
from neighbourcap.cli.main import main
from neighbourcap.training.publishing import hub
from neighbourcap.training.loop.stepper import Stepper

hub._RETRY_SECONDS = (0, 0)
commands, photo, results, step = json.loads(sys.argv[1]), sys.argv[2], {}, Stepper.step

def stop_at_five(self, number):
    if name == "stopped" and number == 4:
        os.kill(os.getpid(), signal.SIGTERM)
    return step(self, number)

Stepper.step = stop_at_five
for name, command in commands.items():
    with contextlib.redirect_stderr(io.StringIO()) as messages, contextlib.redirect_stdout(io.StringIO()) as printed:
        results[name] = [main(command), messages.getvalue(), printed.getvalue()]
pipe = pipeline("image-to-text", model="user/pushed", trust_remote_code=True)
neighbourcap.CaptionEnsemble([pipe.model, "user/pushed"]).push_to_hub("user/pair")
pipe.model.save_pretrained("copy", push_to_hub=True)
results["exposing"], processor = [], pipe.model.get_processor()
for part in (pipe.model, pipe, processor):
    for push in (
        lambda: part.push_to_hub("user/open", private=True),
        lambda: part.save_pretrained("open", push_to_hub=True, repo_id="user/open", private=True),
    ):
        try:
            push()
        except neighbourcap.NeighbourcapError as error:
            results["exposing"].append(str(error))
processor.push_to_hub("user/processor", private=True)
pipes = [pipe, *(neighbourcap.pipeline(f"user/{name}") for name in ("pushed", "pair", "copy", "mine"))]
results["captions"] = [pipe(photo) for pipe in pipes]
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def session(tmp_path_factory, train_command, photo_files):
    folder = tmp_path_factory.mktemp("hub")
    run = {"max_steps": 8, "save_steps": 2}
    commands = {
        "denied": train_command(folder / "denied", **run, push_to_hub=True, hub_token="wrong"),
        "pushed": train_command(folder / "pushed", **run, push_to_hub=True, hub_private_repo=True),
        "down": train_command(folder / "down", **run, push_to_hub=True),
        "public": train_command(
            folder / "public", **run, push_to_hub=True, hub_model_id="user/down", hub_private_repo=True
        ),
        "stopped": train_command(folder / "stopped", **run, push_to_hub=True, hub_model_id="team/half"),
        "resumed": train_command(folder / "resumed", **run, resume_from_checkpoint="team/half"),
        "published": ["publish", "resumed", "mine", "--private"],
        "dry": ["publish", "resumed", "mine", "--dry_run"],
        "taught": ["memory", "add", "down", str(photo_files[0]), "--caption", "Our secret."],
        "kept_back": ["publish", "down", "kept-back"],
        "asked": ["publish", "down", "asked", "--with_taught"],
        "bare": ["publish", "down", "bare", "--without_memory"],
        "tuned": train_command(folder / "tuned", max_steps=2, model_name_or_path=folder / "down", push_to_hub=True),
        "with_card": ["publish", "team/both", "--model", "resumed", "--model", "down", "--card", "card"],
        "exposed": ["publish", "user/down", "--model", "resumed", "--private"],
        "cardless": ["publish", "user/none", "--model", "resumed", "--card", "missing"],
        "refused": ["publish", "user/down", "--model", "resumed"],
        "down_twice": train_command(folder / "two", max_steps=1, then="scst", push_to_hub=True, hub_model_id="down"),
        "bad_card": train_command(folder / "bad-card", max_steps=1, push_to_hub=True, license="mine"),
        "mended": train_command(
            folder / "bad-card", resume_from_checkpoint=True, push_to_hub=True, hub_model_id="mended", license="MIT"
        ),
        "over_ensemble": train_command(folder / "over", max_steps=2, push_to_hub=True),
        "run": train_command(folder / "kept", max_steps=2, push_to_hub=True),
        "over_run": ["publish", "user/kept", "--model", "resumed", "--model", "down"],
        "run_again": train_command(folder / "again", max_steps=3, resume_from_checkpoint="user/kept"),
    }
    (folder / "card").mkdir()
    (folder / "card/README.md").write_text('captioner = neighbourcap.pipeline("runs/both")')
    (folder / "card/predictions.json").write_text("[]")
    with running_hub() as hub:
        hub.trained_during_upload = None
        hub.repos |= {"user/open": {}, "user/over": dict.fromkeys(STALE + USERS_OWN, b"old")}
        hub.private |= {"user/open": False, "user/over": False}

        def refuses_commit(repo):
            """`down` always fails. The first upload of `pushed` hangs until training is over, and then fails."""
            if repo != "user/pushed" or hub.trained_during_upload is not None:
                return repo == "user/down"
            deadline, scores = time.monotonic() + 120, folder / "pushed/scores.json"
            while not scores.exists() and time.monotonic() < deadline:
                time.sleep(0.05)
            hub.trained_during_upload = scores.exists()
            return True

        hub.refuses_commit = refuses_commit
        environment = {
            "HF_ENDPOINT": hub.url,
            "HF_HOME": str(folder / "home"),
            "HF_TOKEN": TOKEN,
            "NO_PROXY": "127.0.0.1",
        }
        environment |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "0"}
        command = [sys.executable, "-c", CLIENT, json.dumps(commands), photo_files[0]]
        client = subprocess.run(command, cwd=folder, env=os.environ | environment, stdout=subprocess.PIPE, check=True)
    return hub, folder, json.loads(client.stdout)


def test_bad_credentials_and_a_public_repository_fail_before_training(session):
    _, folder, results = session
    for name, message in (("denied", "hf auth login"), ("public", "exists and is public")):
        assert results[name][0] == 2
        assert message in results[name][1]
        assert not (folder / name).exists()


def test_a_run_is_pushed_whole_without_waiting_for_uploads(session):
    hub, _, results = session
    assert results["pushed"][0] == 0
    assert hub.trained_during_upload
    assert "holds the training captions" in results["pushed"][1]
    assert "Trying again" in results["pushed"][1]
    summaries = [summary for repo, summary in hub.commits if repo == "user/pushed"]
    assert summaries == ["Save checkpoint-2", "Save checkpoint-8", "Upload the trained model"]
    files = hub.repos["user/pushed"]
    assert {
        "README.md",
        "processor_config.json",
        "memory/manifest.json",
        "run/last-checkpoint/optimizer.safetensors",
    } <= files.keys()
    assert not any(path.startswith(("checkpoint-", ".")) for path in files)
    assert b'neighbourcap.pipeline("user/pushed")' in files["README.md"]
    assert hub.private["user/pushed"]


def test_pipelines_load_what_was_pushed(session, photo_files):
    _, folder, results = session
    assert results["captions"] == [neighbourcap.pipeline(folder / "pushed")(photo_files[0])] * 5


def test_one_command_publishes_a_model_with_its_card(session):
    hub, _, results = session
    assert (results["published"][0], results["with_card"][0]) == (0, 0)
    assert hub.private["user/mine"]
    assert b'neighbourcap.pipeline("user/mine")' in hub.repos["user/mine"]["README.md"]
    assert "curves.png" in hub.repos["user/mine"]
    assert hub.repos["team/both"]["README.md"] == b'captioner = neighbourcap.pipeline("team/both")'
    assert {"predictions.json", "member-1/model.safetensors"} <= hub.repos["team/both"].keys()


@pytest.mark.parametrize(
    ("name", "message"), [("exposed", "is public"), ("cardless", "no README.md"), ("refused", "Try later")]
)
def test_publishing_says_why_it_cannot(session, name, message):
    hub, _, results = session
    assert results[name][0] == 2
    assert message in results[name][1]
    assert not hub.repos["user/down"]
    assert "user/none" not in hub.repos


def test_a_private_upload_never_goes_to_a_public_repository(session):
    hub, _, results = session
    assert ["exists and is public" in message for message in results["exposing"]] == [True] * 6
    assert not hub.repos["user/open"]
    assert hub.private["user/processor"]
    assert "processor_config.json" in hub.repos["user/processor"]


def test_an_upload_removes_only_the_model_that_it_replaces(session):
    hub, _, results = session
    assert [results[name][0] for name in ("over_ensemble", "run", "over_run", "run_again")] == [0] * 4
    assert hub.repos["user/over"].keys() & {*STALE, *USERS_OWN} == set(USERS_OWN)
    assert not [path for path in hub.repos["user/kept"] if path.startswith(("memory/", "backbone/", "model."))]
    assert "at step 2" in results["run_again"][1]


def test_a_refused_card_is_explained_and_the_model_goes_up_without_it(session):
    hub, _, results = session
    status, messages, printed = results["bad_card"]
    assert status == 2
    assert '"license" must be one of' in messages.partition("card didn't reach user/bad-card")[2]
    assert "cider" in json.loads(printed)
    assert hub.repos["user/bad-card"].keys() & {"model.safetensors", "README.md"} == {"model.safetensors"}
    assert results["mended"][0] == 0
    assert b"license: mit" in hub.repos["user/mended"]["README.md"]


def test_a_hub_that_is_down_lets_the_training_end_and_then_fails_the_command(session):
    _, folder, results = session
    assert (results["down"][0], results["down_twice"][0]) == (2, 2)
    assert "Try later" in results["down"][1].partition("The model didn't reach")[2]
    assert "The model is whole in" in results["down"][1]
    assert (folder / "two/scores.json").exists()
    assert same_weights(folder / "down", folder / "pushed")


def test_a_run_resumes_from_what_it_pushed(session):
    hub, folder, results = session
    assert (results["stopped"][0], results["resumed"][0]) == (130, 0)
    assert all(path.startswith("run/") for path in hub.repos["team/half"]), "the root is for finished models"
    assert "at step 5" in results["resumed"][1]
    assert same_weights(folder / "resumed", folder / "pushed")


def entries_in(files, prefix="memory/"):
    tables = (content for path, content in files.items() if path.startswith(prefix) and path.endswith(".parquet"))
    return [row for content in tables for row in pq.read_table(pa.BufferReader(content)).to_pylist()]


def test_what_was_taught_is_uploaded_only_if_asked(session):
    hub, _, results = session
    assert [results[name][0] for name in ("taught", "kept_back", "asked", "bare", "tuned")] == [0] * 5
    uploads = [entries_in(hub.repos[f"user/{name}"]) for name in ("kept-back", "asked", "bare", "tuned")]
    uploads.append(entries_in(hub.repos["user/tuned"], "run/memory/"))
    assert [len(entries) for entries in uploads] == [40, 41, 0, 40, 40]
    assert ["Our secret." in str(entries) for entries in uploads] == [False, True, False, False, False]
    assert "entries: 1, names: 0" in results["kept_back"][1]
    assert b"without the memory" in hub.repos["user/bare"]["README.md"]


def test_no_upload_holds_a_path_or_a_photos_file_name(session):
    hub, folder, _ = session
    for repo in ("user/pushed", "user/mine", "user/tuned", "user/asked", "team/both", "team/half"):
        assert ".png" not in str(entries_in(hub.repos[repo], ""))
        assert not [path for path, content in hub.repos[repo].items() if os.fsencode(folder.parent) in content], repo


def test_a_dry_run_lists_what_is_uploaded_and_uploads_nothing(session):
    hub, _, results = session
    listed = dict(line.split("\t") for line in results["dry"][2].splitlines())
    assert listed.keys() == hub.repos["user/mine"].keys()
    assert int(listed["model.safetensors"]) == len(hub.repos["user/mine"]["model.safetensors"])
    assert [repo for repo, _ in hub.commits].count("user/mine") == 1
