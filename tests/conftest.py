import os
import shutil

import made_once
import numpy as np
import pytest
import torch
import toy_world

import neighbourcap
from neighbourcap.data.extraction import cache_features
from neighbourcap.storage import digest_json

torch.set_num_threads(1)  # the models are tiny, and the tests run side by side


def pytest_report_header():
    if folder := made_once.kept_folder():
        return f"toy models are kept in {folder}: delete it after a change to training"
    return None


@pytest.fixture(scope="session", autouse=True)
def own_caches(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEIGHBOURCAP_CACHE", str(tmp_path_factory.mktemp("features")))
        patch.setenv("HF_MODULES_CACHE", str(tmp_path_factory.mktemp("modules")))
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("ACCELERATE_USE_CPU", "true")  # results are compared bit for bit
        yield


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """`shared(name, write)` gives a folder that `write` filled once for all processes. Tests only read it."""
    own = tmp_path_factory.getbasetemp()
    root = made_once.kept_folder() or (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "shared"
    return lambda name, write: made_once.make_once(root / name, write)


@pytest.fixture(scope="session")
def trained(shared, toy_data, own_caches):
    def train(name, backbone, *recipe, **settings):
        folder = shared(
            f"{name}-{digest_json([recipe, settings])[:8]}",
            lambda folder: toy_world.make_trainer(toy_data, backbone, folder, *recipe, **settings).train(),
        )
        # Another process may have trained it. This one's cache gets what a run leaves there, such as photos' paths.
        for split in ("train", "validation"):
            cache_features(toy_data[split], neighbourcap.NeighbourMemory.load(folder / "memory").extractor)
        return folder

    return train


@pytest.fixture(scope="session")
def backbone_dir(shared):
    return shared("backbone", toy_world.write_backbone)


@pytest.fixture(scope="session")
def toy_dir(shared):
    return shared("toys", toy_world.write_data)


@pytest.fixture(scope="session")
def toy_data(toy_dir):
    return neighbourcap.load_captions(toy_dir)


@pytest.fixture(scope="session")
def photo_files(toy_dir):
    """The test split: every colour on every ground."""
    return sorted((toy_dir / "images").iterdir())[-8:]


@pytest.fixture(scope="session")
def model_dir(trained, backbone_dir):
    return trained("model", backbone_dir, max_steps=200, learning_rate=0.02, dropout=0)


@pytest.fixture(scope="session")
def aia_dir(trained, backbone_dir):
    return trained("aia", backbone_dir, "aia", max_steps=200, learning_rate=0.02, dropout=0)


@pytest.fixture(scope="session")
def attribute_dir(trained, backbone_dir):
    return trained("attribute", backbone_dir, "attribute", max_steps=250, learning_rate=0.008, dropout=0)


@pytest.fixture
def trainer_for(toy_data, backbone_dir, tmp_path):
    def make(name="run", *args, data=toy_data, **settings):
        return toy_world.make_trainer(data, backbone_dir, tmp_path / name, *args, **settings)

    return make


@pytest.fixture(scope="session")
def train_command(toy_dir, backbone_dir):
    def words(output_dir, **settings):
        settings = toy_world.SETTINGS | {"backbone": backbone_dir, "num_evaluations": 1} | settings
        return ["train", str(toy_dir), *toy_world.flags(output_dir=output_dir, **settings)]

    return words


@pytest.fixture
def model(model_dir, tmp_path):
    """A copy, whose memory may be edited."""
    return shutil.copytree(model_dir, tmp_path / "model")


@pytest.fixture
def stranger(tmp_path):
    """Three shots of a thing that the model has never seen."""
    files, rng = [tmp_path / f"stranger{index}.png" for index in range(3)], np.random.default_rng(0)
    for file in files:
        toy_world.draw_stranger(rng).save(file)
    return files


@pytest.fixture(scope="session")
def two_towers(shared):
    return shared("towers", toy_world.write_two_towers)


@pytest.fixture(scope="session")
def reader_dir(trained, two_towers):
    """A model whose backbone reads text, and which has seen none without photos."""
    return trained("reader", two_towers, "aia", max_steps=120, learning_rate=0.02, dropout=0)


@pytest.fixture(scope="session")
def open_dir(trained, two_towers):
    """A model with open attributes. Its text tower is random, so a photo's keywords mean nothing."""
    settings = {"max_steps": 500, "learning_rate": 0.015, "dropout": 0, "region_dropout": 0, "wanted_word_share": 0.5}
    return trained("open", two_towers, open_attributes=3, **settings)
