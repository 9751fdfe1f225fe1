import pytest
import torch
from toy_world import BOS_ID, PAD_ID, random_inputs, random_model

import neighbourcap
from neighbourcap import AiAConfig, NeighbourcapError


def test_a_word_gains_most_where_the_caption_so_far_is_the_neighbours():
    model, inputs = random_model(neighbour_pointer=True), random_inputs(batch=1)
    model.language_model.query.weight.data.zero_()
    model.language_model.query.bias.data.zero_()
    captions = inputs["neighbours"].caption_ids.fill_(PAD_ID)
    captions[0, 0, 0, :3] = torch.tensor([5, 6, 7])
    encoding, ids = model.encode(**inputs), torch.tensor([[BOS_ID, 5, 6, 9]])
    pointing = model(encoding=encoding, input_ids=ids).logits[0]
    del encoding.context["neighbour_tokens"]
    gains = pointing - model(encoding=encoding, input_ids=ids).logits[0]
    assert gains[:3].argmax(1).tolist() == [5, 6, 7]
    assert 0 < gains[3, 7] < gains[2, 7]
    assert gains.abs().sum(0).gt(1e-5).nonzero().flatten().tolist() == [5, 6, 7]


def test_it_trains_and_is_stored_in_a_format_that_earlier_releases_refuse(trainer_for, photo_files, tmp_path):
    trainer = trainer_for(recipe="aia", neighbour_pointer=True)
    trainer.train()
    pipe = neighbourcap.pipeline(tmp_path / "run")
    assert pipe.model.config.format_version == 2
    assert pipe(photo_files) == neighbourcap.pipeline(trainer.model)(photo_files)


@pytest.mark.parametrize("settings", [{"refiner": None}, {"captions_per_neighbour": 0}, {"open_attributes": 2}])
def test_it_is_refused_where_it_has_no_words_to_read(settings):
    with pytest.raises(NeighbourcapError, match="neighbour_pointer needs"):
        AiAConfig(neighbour_pointer=True, **settings)
