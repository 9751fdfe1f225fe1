"""The published backbones on real photos, in runs that are just long enough to tell subjects apart."""

from pathlib import Path

import datasets
import pytest

import neighbourcap

DATA = Path(__file__).parents[2] / "shared/data"
pytestmark = [pytest.mark.real_data, pytest.mark.skipif(not DATA.is_dir(), reason=f"needs {DATA}")]
# UCM's files come in hundreds of one kind.
KINDS = {101: "airp", 901: "golf", 1001: "boats"}


@pytest.mark.parametrize(
    ("backbone", "width"),
    [("google/siglip2-base-patch16-224", 768), ("facebook/dinov2-small", 384), ("microsoft/resnet-50", 2048)],
)
def test_a_model_learns_three_kinds_of_aerial_photo(backbone, width, tmp_path):
    everything = datasets.concatenate_datasets(list(neighbourcap.load_captions(DATA / "ucm-captions").values()))
    rows = {int(Path(name).stem): row for row, name in enumerate(everything["image_id"])}
    train = everything.select([rows[first + offset] for first in KINDS for offset in range(0, 80, 10)])
    test = everything.select([rows[first + offset] for first in KINDS for offset in (85, 95)])
    sizes = {"node_size": 64, "hidden_size": 96, "embedding_size": 64, "attention_size": 32, "dropout": 0.1}
    config, args = neighbourcap.load_recipe(
        output_dir=tmp_path, backbone=backbone, max_steps=250, learning_rate=3e-3, **sizes
    )
    neighbourcap.CaptionTrainer(config, args, train).train()

    pipe = neighbourcap.pipeline(tmp_path)
    assert pipe.model.config.region_size == width
    assert not (tmp_path / "backbone").exists()
    assert len(pipe.model.extractor.spec.revision) == 40
    expected = [(first, word) for first, word in KINDS.items() for _ in range(2)]
    attached = neighbourcap.attach_neighbours(test, pipe.model.memory, 1)
    for (first, word), row, (result,) in zip(expected, attached, pipe(test), strict=True):
        assert first <= int(Path(row["neighbour_ids"][0]).stem) < first + 100
        assert word in result["generated_text"]


def test_flickr8ks_two_equal_photos_are_not_each_others_neighbours(backbone_dir, tmp_path):
    train = neighbourcap.load_captions(DATA / "flickr8k")["train"]
    twins = ["2851198725_37b6027625.jpg", "3050606344_af711c726c.jpg"]
    names = train["image_id"][:]
    few = train.select([*map(names.index, twins), 0, 1, 2])
    config, args = neighbourcap.load_recipe(output_dir=tmp_path, backbone=backbone_dir, max_steps=1)
    trainer = neighbourcap.CaptionTrainer(config, args, few)
    trainer.train()
    found = neighbourcap.attach_neighbours(few, trainer.model.memory)["neighbour_ids"]
    assert sorted(found[0]) == sorted(found[1]) == names[:3]
