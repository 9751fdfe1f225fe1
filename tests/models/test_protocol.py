"""Nothing outside a family's folder knows the family, and nothing assumes the ids of special tokens."""

import json
from dataclasses import dataclass

import pytest
import torch
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

import neighbourcap
from neighbourcap.models.aia.configuration_aia import AiAConfig
from neighbourcap.models.decoders.fc import FCDecoder
from neighbourcap.models.families import FAMILIES, register_family
from neighbourcap.models.modeling_base import CaptionModel
from neighbourcap.models.values import CaptionOutput, Encoding


class LoudnessConfig(AiAConfig):
    model_type = "neighbourcap_loudness"


@dataclass
class LoudnessOutput(CaptionOutput):
    loudness_loss: torch.Tensor | None = None


class LoudnessModel(CaptionModel):
    config_class, output_class = LoudnessConfig, LoudnessOutput
    reports = ("loudness",)

    def __init__(self, config):
        super().__init__(config, FCDecoder(config))
        self.post_init()

    def _read_image(self, regions, image, summary):
        loudness = summary.square().mean(1)
        context = self.language_model.decoder.prepare(image, summary)
        return Encoding(context, losses={"loudness_loss": loudness.mean()}, details=loudness)

    def report(self, name, encoding):
        return encoding.details.tolist()

    def score_report(self, name, values, references):
        return {"loudest": max(values.values())}


def test_a_new_family_needs_only_its_registration(trainer_for, model_dir, photo_files, tmp_path, monkeypatch):
    monkeypatch.setitem(FAMILIES, "loudness", None)  # so that it is forgotten afterwards
    register_family("loudness")(LoudnessModel)
    trainer = trainer_for(family="loudness", logging_steps=1)
    scores = trainer.train()
    assert trainer.state.log_history[0]["loudness_loss"] > 0
    for models in (tmp_path / "run", [model_dir, tmp_path / "run"]):
        assert neighbourcap.pipeline(models)(photo_files[0], return_loudness=True)[0]["loudness"] > 0
    assert scores["loudest"] > 0


@pytest.mark.parametrize("name", ["aia_dir", "attribute_dir"])
def test_special_tokens_may_have_any_ids(request, name, photo_files):
    usual = neighbourcap.pipeline(request.getfixturevalue(name)).model
    size = usual.config.vocab_size
    state = json.loads(usual.tokenizer.backend_tokenizer.to_str())
    state["model"]["vocab"] = {token: size - 1 - index for token, index in state["model"]["vocab"].items()}
    state |= {"added_tokens": [], "post_processor": None}
    backend = Tokenizer.from_str(json.dumps(state))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, **usual.tokenizer.special_tokens_map)
    assert tokenizer.pad_token_id == size - 1

    config = type(usual.config).from_dict(usual.config.to_dict())
    config.fit_tokenizer(tokenizer)
    mirrored = type(usual)(config).eval()
    mirrored.load_state_dict({key: w.flip(0) if w.shape[:1] == (size,) else w for key, w in usual.state_dict().items()})
    mirrored.tokenizer, mirrored.extractor, mirrored.memory = tokenizer, usual.extractor, usual.memory

    def outcome(model):
        results = neighbourcap.pipeline(model)(photo_files, return_confidence=True, text="A", max_characters=20)
        loss = model(**model.get_processor()(photo_files[:2], captions=["red ball", "A red ball on coal."])).loss
        return [r["generated_text"] for (r,) in results], [loss.item(), *(r["confidence"] for (r,) in results)]

    (texts, numbers), (expected_texts, expected_numbers) = outcome(mirrored), outcome(usual)
    assert texts == expected_texts
    assert numbers == pytest.approx(expected_numbers, abs=1e-4)
