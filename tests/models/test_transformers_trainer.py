"""transformers' own Trainer and Seq2SeqTrainer, with both families."""

import pytest
import torch
from toy_world import same_weights
from transformers import AutoModelForImageTextToText, Seq2SeqTrainer, Seq2SeqTrainingArguments, Trainer

import neighbourcap


@pytest.fixture(params=["aia_dir", "attribute_dir"])
def folder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def trainer_in(folder, toy_data, tmp_path):
    def make(name, kind=Trainer, caption=lambda row: row["captions"][0], **settings):
        model = AutoModelForImageTextToText.from_pretrained(folder)
        processor = model.get_processor()
        usual = {"max_steps": 4, "save_steps": 2, "learning_rate": 1e-2, "use_cpu": True, "disable_tqdm": True}
        return kind(
            model,
            Seq2SeqTrainingArguments(tmp_path / name, remove_unused_columns=False, **usual | settings),
            data_collator=lambda rows: processor([row["image"] for row in rows], captions=list(map(caption, rows))),
            train_dataset=toy_data["train"],
            eval_dataset=toy_data["test"],
            processing_class=processor,
        )

    return make


def test_it_trains_evaluates_predicts_saves_and_resumes(trainer_in, photo_files, tmp_path):
    def make(name):
        return trainer_in(name, caption=lambda row: "ball ball snow.", max_steps=30, save_steps=15)

    trainer = make("whole")
    before, weights = trainer.evaluate()["eval_loss"], {n: w.clone() for n, w in trainer.model.named_parameters()}
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < before / 10
    assert [name for name, weight in trainer.model.named_parameters() if torch.equal(weight, weights[name])] == []
    output = trainer.predict(trainer.eval_dataset)
    assert output.predictions.shape == (*output.label_ids.shape, trainer.model.config.vocab_size)
    trainer.save_model()
    pipe = neighbourcap.pipeline(tmp_path / "whole", neighbour_words=False, consensus=False)
    assert pipe(photo_files[0])[0]["generated_text"] == "ball ball snow."
    assert len(pipe.model.memory) == 40

    resumed = make("resumed")
    resumed.train(resume_from_checkpoint=str(tmp_path / "whole/checkpoint-15"))
    assert same_weights(tmp_path / "whole", tmp_path / "resumed/checkpoint-30")


def test_predict_with_generate_writes_captions_and_not_the_references(trainer_in, folder, photo_files, tmp_path):
    settings = {"predict_with_generate": True, "per_device_eval_batch_size": 3}
    trainer = trainer_in("run", Seq2SeqTrainer, lambda row: "coal coal coal", **settings)
    output = trainer.predict(trainer.eval_dataset)
    texts = trainer.processing_class.batch_decode(output.predictions.clip(0), skip_special_tokens=True)
    assert texts == [result["generated_text"] for (result,) in neighbourcap.pipeline(folder)(photo_files)]
    assert output.metrics["test_loss"] > 1

    trainer.train()
    trainer.save_model()
    long_caption = "ball " * 24 + "snow"
    neighbourcap.add_to_memory(tmp_path / "run", {photo_files[0]: long_caption})
    assert neighbourcap.pipeline(tmp_path / "run")(photo_files[0])[0]["generated_text"] == long_caption


def test_label_smoothing_predicts_the_next_token(trainer_in):
    plain, smoothed = (trainer_in("run", label_smoothing_factor=share).evaluate()["eval_loss"] for share in (0, 1e-6))
    assert smoothed == pytest.approx(plain, abs=1e-3)


def test_accumulated_batches_give_the_loss_of_one(folder, photo_files):
    model = neighbourcap.pipeline(folder).model
    texts, processor = ["A red ball on snow and coal.", "red"], model.get_processor()
    whole = processor(photo_files[:2], captions=texts)
    count = (whole["labels"][:, 1:] != -100).sum()
    parts = (model(**processor(photo_files[n], captions=texts[n]), num_items_in_batch=count).loss for n in range(2))
    torch.testing.assert_close(sum(parts), model(**whole).loss)


def test_a_labelled_photo_does_not_read_its_own_captions(aia_dir, toy_data):
    model = neighbourcap.pipeline(aia_dir).model
    inputs = model.get_processor()(toy_data["train"][0]["image"], captions="A red ball")
    own_id, labelled = toy_data["train"][0]["image_id"], model(**inputs).logits
    assert model.encode(pixel_values=inputs.pixel_values).retrieved()[0].entries[0].image_id == own_id
    held_out = model.encode(pixel_values=inputs.pixel_values, is_labelled=True)
    assert own_id not in [entry.image_id for entry in held_out.retrieved()[0].entries]
    assert torch.equal(labelled, model(encoding=held_out, input_ids=inputs.input_ids).logits)


def test_training_on_prompts_is_pointed_out(model_dir, photo_files):
    model = neighbourcap.pipeline(model_dir).model.train()
    processor = model.get_processor()
    inputs = processor(photo_files[0], text="A red ball.", truncation=True, max_length=20)
    with pytest.warns(UserWarning, match="pass `captions=`"):
        model(**inputs, labels=inputs.input_ids)
    assert processor(captions="A red ball on snow.", truncation=True, max_length=4).labels.shape == (1, 4)
