import pytest
import torch
import toy_world

import neighbourcap
from neighbourcap.photos.acceleration.devices import choose_device

HAS_GPU = torch.cuda.is_available() or torch.backends.mps.is_available()


def teacher_forced_step(model):
    ids = torch.randint(3, 30, (8, 7))
    labels = ids.masked_fill(~toy_world.ragged_mask(8, 7, least=2), -100)
    loss = model(**toy_world.random_inputs(), input_ids=ids, labels=labels, output_logits=False).loss
    loss.backward()
    return loss


@pytest.mark.parametrize("decoder", ["fc", "updown", "aoa", "gated"])
def test_a_teacher_forced_step_reads_no_value_from_its_device(decoder):
    """The meta device has no values, so any read of one raises."""
    model = toy_world.random_model(decoder_type=decoder, region_norm=True, region_dropout=0.3)
    assert teacher_forced_step(model.float().to("meta").train()).is_meta


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_gives_the_loss_of_the_cpu_without_waiting():
    model = toy_world.random_model(dropout=0.0, refiner_dropout=0.0).float().train()
    torch.manual_seed(0)
    expected = teacher_forced_step(model).item()
    model.cuda()
    torch.manual_seed(0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = teacher_forced_step(model)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.item() == pytest.approx(expected, rel=1e-2)


@pytest.mark.skipif(not HAS_GPU, reason="needs CUDA or MPS")
def test_a_gpu_is_used_unasked(trainer_for, photo_files, tmp_path, monkeypatch):
    monkeypatch.delenv("ACCELERATE_USE_CPU")
    trainer = trainer_for(mixed_precision="auto", max_steps=20)
    trainer.train()
    pipe = neighbourcap.pipeline(tmp_path / "run")
    assert trainer.model.device.type == pipe.model.device.type == choose_device().type != "cpu"
    assert pipe(photo_files[0], return_neighbours=True)[0]["generated_text"]
