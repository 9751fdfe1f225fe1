"""SmolVLM-256M, a small vision-language model, as a captioner. The number is the size of its download."""

from collections.abc import Callable
from pathlib import Path

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.utils.hub import cached_file

from neighbourcap.photos.acceleration.switch import gains_from_bf16
from neighbourcap.photos.images import read_image

SMOLVLM, PROMPT = "HuggingFaceTB/SmolVLM-256M-Instruct", "Describe this photo in one short sentence."
SMOLVLM_FILES = ("model.safetensors", "tokenizer.json")
Captioner = Callable[[list[str]], list[str]]


def smolvlm() -> tuple[Captioner, int]:
    """At its fastest: one tile, greedy search, whole batches, and bfloat16 where the processor has it."""
    processor = AutoProcessor.from_pretrained(SMOLVLM, do_image_splitting=False, padding_side="left")
    dtype = torch.bfloat16 if gains_from_bf16("cpu") else torch.float32
    model = AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype=dtype)
    question = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPT}]}]
    prompt = processor.apply_chat_template(question, add_generation_prompt=True)
    stops = [model.generation_config.eos_token_id, processor.tokenizer.convert_tokens_to_ids(".")]

    def caption(photos: list[str]) -> list[str]:
        images = [[read_image(photo)] for photo in photos]
        inputs = processor(text=[prompt] * len(photos), images=images, size={"longest_edge": 512}, return_tensors="pt")
        ids = model.generate(**inputs.to(dtype), max_new_tokens=30, do_sample=False, eos_token_id=stops)
        return [text.strip() for text in processor.batch_decode(ids[:, inputs.input_ids.shape[1] :], True)]

    return caption, sum(Path(cached_file(SMOLVLM, name)).stat().st_size for name in SMOLVLM_FILES)
