"""No part of a paper's model is dead, and settings that would make one so are refused."""

import pytest
import torch
from toy_world import SIZES, WIDTH

from neighbourcap import NeighbourcapError, load_recipe
from neighbourcap.models.adjusting import family_of
from neighbourcap.models.neighbours import Neighbours
from neighbourcap.training.plan.recipes import recipe_names

PAPERS = [name for name in recipe_names() if name.startswith("paper-") and "scst" not in name]
NOISE = 1e-10  # in double precision, a gradient that is zero but for rounding measures about 1e-16


def dead_parameters(recipe, **settings):
    """Only the widths are the test's. Any other setting, down to the neighbours' shape, is the recipe's."""
    config = load_recipe(recipe, output_dir="out", **settings)[0]
    config.update(SIZES | {"node_size": config.node_size and 32, "hidden_size": 32})
    config.update({"vocab_size": 30, "region_size": 2 * WIDTH, "pooled_region": False})
    inputs = {"regions": torch.randn(2, 6, 2 * WIDTH, generator=torch.manual_seed(0)).double()}
    inputs["labels"] = torch.randint(3, 30, (2, 7))
    if config.reads_neighbours:
        shape = (2, config.num_neighbours, config.regions_per_neighbour)
        captions = torch.randint(3, 30, (*shape[:2], config.captions_per_neighbour, 5))
        inputs["neighbours"] = Neighbours(torch.randn(*shape, 2 * WIDTH).double(), torch.ones(shape).bool(), captions)
    if "attribute" in recipe:
        config.attribute_words = ["ball", "red", "snow"]
    model = family_of(config)(config).double().train()
    # A layer that starts at zero hides those before it until its first step.
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(2):
        optimiser.step()
        optimiser.zero_grad()
        model(**inputs, **model.training_inputs([["a red ball"], ["a ball on snow"]])).loss.backward()
    return [name for name, weight in model.named_parameters() if weight.grad is None or weight.grad.abs().max() < NOISE]


@pytest.mark.parametrize("recipe", PAPERS)
def test_every_parameter_of_a_papers_recipe_gets_a_gradient(recipe):
    assert dead_parameters(recipe) == []


@pytest.mark.parametrize(
    ("settings", "dead"),
    [
        ({"regions_per_neighbour": 1}, "layers.2.outer_query"),
        ({"regions_per_neighbour": 1, "refiner_norm": "instance"}, "captions.forward_lstm"),
        ({"refiner_layers": 1}, "captions.forward_lstm"),
        ({"num_neighbours": 0}, "outer_key_value"),
        ({"refiner_dropout": 1}, "refiner.layers.0"),
    ],
)
def test_settings_that_make_a_part_dead_build_a_model_but_start_no_run(trainer_for, tmp_path, settings, dead):
    assert dead in str(dead_parameters("paper-updown-aia", **{"refiner_norm": "layer"} | settings))
    with pytest.raises(NeighbourcapError, match=f"{next(iter(settings))}=.* never learn"):
        trainer_for("run", "aia", **settings).train()
    assert not (tmp_path / "run").exists()


def test_photos_of_one_region_start_no_run_with_a_refiner(trainer_for):
    with pytest.raises(NeighbourcapError, match="one region for each photo"):
        trainer_for("run", "aia", region_grid=1, pooled_region=False, regions_per_neighbour=4).train()
