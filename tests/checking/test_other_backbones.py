import pytest

import neighbourcap
from neighbourcap.errors import SettingError


def test_a_model_of_other_features_is_trained_without_the_check_and_refuses_it(model_dir, photo_files, trainer_for):
    pipe = neighbourcap.pipeline(model_dir)
    assert neighbourcap.load_recipe(output_dir="unused")[0].word_check
    assert not pipe.model.config.word_check
    for use in (
        lambda: pipe(photo_files[0], word_check=True),
        lambda: pipe.check(photo_files[0], "A dog."),
        trainer_for(recipe="scst", model_name_or_path=model_dir, truth_reward=0.5, max_steps=1).train,
    ):
        with pytest.raises(SettingError, match="reads the starter's features"):
            use()
