import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from functools import cache

import pytest
from toy_world import same_weights

from neighbourcap import NeighbourcapError
from neighbourcap.cli.main import main
from neighbourcap.training import checkpoints
from neighbourcap.training.checkpoints import checkpoints_in
from neighbourcap.training.loop.stepper import Stepper
from neighbourcap.training.run_folder import sole_writer

RUN = {"max_steps": 9, "save_steps": 3, "eval_steps": 4, "logging_steps": 2, "save_total_limit": 1}
KILLED_WHILE_SAVING = """
import os, signal, sys
from neighbourcap.cli.main import main
from neighbourcap.training import checkpoints

def die(tensors, path, save=checkpoints.save_file):
    save(tensors, path)
    if "checkpoint-6" in str(path):
        os.truncate(path, 100)
        os.kill(os.getpid(), signal.SIGKILL)

checkpoints.save_file = die
main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def straight(train_command, tmp_path_factory):
    """The folder of a run with these settings that nothing interrupted."""

    @cache
    def run(**settings):
        folder = tmp_path_factory.mktemp("straight")
        assert main(train_command(folder, **settings)) == 0
        return folder

    return run


def assert_same_run(first, second):
    assert same_weights(first, second)
    assert same_weights(first / "checkpoint-9", second / "checkpoint-9")
    ours, theirs = (
        json.loads((folder / "trainer_state.json").read_text())["log_history"] for folder in (first, second)
    )
    assert ours == theirs


def resume(toy_dir, folder, *more):
    return main(["train", str(toy_dir), "--output_dir", str(folder), "--resume_from_checkpoint", "true", *more])


def signal_at(monkeypatch, step, number):
    real = Stepper.step

    def signalled(self, current):
        if current == step:
            os.kill(os.getpid(), number)
        return real(self, current)

    monkeypatch.setattr(Stepper, "step", signalled)


@pytest.mark.parametrize(
    ("settings", "number"),
    [
        ({"recipe": "aia", "scheduled_sampling": 0.5, "gradient_accumulation_steps": 2}, signal.SIGINT),
        ({"recipe": "attribute", "refiner": "aia"}, signal.SIGTERM),
        ({"recipe": "scst", "learning_rate": 1e-3}, signal.SIGTERM),
    ],
    ids=["xe", "attribute", "scst"],
)
@pytest.mark.parametrize("step", [7, 4], ids=["plain step", "validation due"])
def test_a_signal_saves_first_and_resuming_is_bit_exact(
    train_command, straight, toy_dir, model_dir, tmp_path, monkeypatch, settings, number, step
):
    settings = RUN | settings | ({"model_name_or_path": model_dir} if settings.get("recipe") == "scst" else {})
    with monkeypatch.context() as patch:
        signal_at(patch, step - 1, number)
        assert main(train_command(tmp_path / "stopped", **settings)) == 130
    assert [path.name for path in checkpoints_in(tmp_path / "stopped")] == [f"checkpoint-{step}"]  # mid-epoch
    assert resume(toy_dir, tmp_path / "stopped") == 0
    assert_same_run(straight(**settings), tmp_path / "stopped")


def test_a_kill_during_a_save_costs_only_the_steps_since_the_last(train_command, straight, tmp_path):
    command = train_command(tmp_path / "killed", **RUN)
    assert (
        subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, *command], check=False).returncode == -signal.SIGKILL
    )
    assert [path.name for path in checkpoints_in(tmp_path / "killed")] == ["checkpoint-3"]
    assert main([*command, "--resume_from_checkpoint", "true"]) == 0
    assert_same_run(straight(**RUN), tmp_path / "killed")
    assert not list((tmp_path / "killed").glob(".partial*"))


@pytest.mark.parametrize("failing", ["checkpoint-3", "checkpoint-6"], ids=["before any checkpoint", "later"])
def test_a_full_disk_is_named_and_the_run_can_go_on(train_command, straight, tmp_path, monkeypatch, capsys, failing):
    def fill(tensors, path, save=checkpoints.save_file):
        save(tensors, path)
        if failing in str(path):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    command = train_command(tmp_path / "full", **RUN)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "save_file", fill)
        assert main(command) == 2
    assert f"{failing}: No space left" in capsys.readouterr().err
    assert not list((tmp_path / "full").glob(".partial*"))
    assert main([*command, "--resume_from_checkpoint", "true"]) == 0
    assert_same_run(straight(**RUN), tmp_path / "full")


def test_a_checkpoint_can_be_resumed_into_another_folder(trainer_for, tmp_path):
    settings = RUN | {"save_total_limit": None}
    trainer_for("first", **settings).train()
    trainer_for("second", **settings).train(resume_from_checkpoint=tmp_path / "first/checkpoint-6")
    assert_same_run(tmp_path / "first", tmp_path / "second")


def test_resuming_as_another_run_is_refused(train_command, toy_dir, tmp_path, capsys):
    assert main(train_command(tmp_path / "run", max_steps=2)) == 0
    for flag, value, message in (
        ("--seed", "7", "began with seed=42"),
        ("--dropout", "0.3", "trained with dropout=0.1"),
        ("--recipe", "scst", "--model_name_or_path"),
        ("--then", "scst", "already holds"),
        ("--hidden_size", "8", "trained with hidden_size=28"),
    ):
        assert resume(toy_dir, tmp_path / "run", flag, value) == 2
        assert message in capsys.readouterr().err
    annotations = shutil.copytree(toy_dir, tmp_path / "edited") / "dataset.json"
    annotations.write_text(annotations.read_text().replace("A red", "One red"))
    assert resume(annotations.parent, tmp_path / "run") == 2
    assert "data isn't what the run began with" in capsys.readouterr().err
    shutil.rmtree(tmp_path / "run/checkpoint-2")
    assert resume(toy_dir, tmp_path / "run") == 2, "a finished model must not be trained over"


def test_two_runs_cannot_write_to_one_folder(trainer_for, tmp_path):
    with sole_writer(tmp_path / "run"), pytest.raises(NeighbourcapError, match="Another run is writing"):
        trainer_for().train()


def test_a_folder_that_cannot_be_written_is_named_with_the_cause(train_command, tmp_path, monkeypatch, capsys):
    """Root ignores a folder's mode, so the system's refusal is played here, as on a disk that is mounted read-only."""
    folder, real = tmp_path / "run", os.open

    def refuse(path, flags, *args, **options):
        if str(path).startswith(str(folder)) and flags & (os.O_WRONLY | os.O_RDWR):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)
        return real(path, flags, *args, **options)

    monkeypatch.setattr(os, "open", refuse)
    (tmp_path / "file").touch()
    for place, cause in ((folder, "Read-only file system"), (tmp_path / "file/run", "Not a directory")):
        assert main(train_command(place)) == 2
        assert capsys.readouterr().err.startswith(f"neighbourcap: Couldn't write {place}: {cause}.")
