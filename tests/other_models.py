"""Tiny vision-language models with random weights, and an OpenAI-style server whose answers a test chooses."""

import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
import transformers as tf
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

from neighbourcap.captioning.writers.local_loading import for_photos_only

_SPECIAL = {"pad_token": "<pad>", "eos_token": "<eos>", "bos_token": "<bos>", "unk_token": "<unk>"}
_OF_IMAGES = {"boi_token": "<boi>", "eoi_token": "<eoi>", "image_token": "<image>", "video_token": "<video>"}
WORDS = [f"{first}{last}" for first in ("ba", "ko", "mi", "ru", "te", "zo") for last in ("la", "no", "pe", "su", "vi")]
_LAYERS = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
_TEXT = _LAYERS | {"vocab_size": 8 + len(WORDS), "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}
_TEXT |= {"initializer_range": 1.0}
_VISION = _LAYERS | {"image_size": 32, "patch_size": 8, "initializer_range": 1.0}
_TEMPLATE = "{%% for part in messages[0].content %%}{{ part.text if part.type == 'text' else '%s' }} {%% endfor %%}bala"


def _tokenizer():
    tokens = [*_SPECIAL.values(), *_OF_IMAGES.values(), *WORDS]
    words = Tokenizer(models.WordLevel({token: at for at, token in enumerate(tokens)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tf.PreTrainedTokenizerFast(tokenizer_object=words, extra_special_tokens=_OF_IMAGES, **_SPECIAL)


def _qwen():
    text = _TEXT | {"num_key_value_heads": 2, "rope_parameters": {"rope_type": "default", "mrope_section": [2, 3, 3]}}
    vision = {"depth": 1, "embed_dim": 32, "hidden_size": 32, "num_heads": 2, "initializer_range": 1.0}
    ids = {"vision_start_token_id": 4, "vision_end_token_id": 5, "image_token_id": 6, "video_token_id": 7}
    pixels = tf.Qwen2VLImageProcessorPil(size={"shortest_edge": 56 * 56, "longest_edge": 112 * 112})
    processor = for_photos_only(tf.Qwen2VLProcessor)(pixels, _tokenizer(), None, _TEMPLATE % "<boi><image><eoi>")
    return tf.Qwen2VLConfig(text_config=text, vision_config=vision, **ids), processor


def _gemma():
    text = _TEXT | {"num_key_value_heads": 2, "head_dim": 16}
    ids = {"boi_token_index": 4, "eoi_token_index": 5, "image_token_index": 6, "mm_tokens_per_image": 4}
    ids["tie_word_embeddings"] = False  # or it only repeats the last word
    pixels = tf.Gemma3ImageProcessorPil(size={"height": 32, "width": 32})
    processor = tf.Gemma3Processor(pixels, _tokenizer(), chat_template=_TEMPLATE % "<boi>", image_seq_length=4)
    return tf.Gemma3Config(text_config=text, vision_config=_VISION, **ids), processor


def _blip():
    config = tf.BlipConfig(text_config=_TEXT | {"sep_token_id": 1}, vision_config=_VISION, initializer_range=1.0)
    return config, tf.BlipProcessor(tf.BlipImageProcessorPil(size={"height": 32, "width": 32}), _tokenizer())


def write_model(kind, folder):
    torch.manual_seed(0)
    config, processor = {"qwen": _qwen, "gemma": _gemma, "blip": _blip}[kind]()
    model = tf.AutoModelForImageTextToText.from_config(config)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    model.generation_config.suppress_tokens = list(range(8))
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


class ChatServer(ThreadingHTTPServer):
    """`answer(photo, prompt)` gives a text, a status and a message, or None to hang up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address, self.asked, self.models = f"http://127.0.0.1:{self.server_port}/v1", [], ["large"]
        self.answer = lambda photo, prompt: "The image shows a curtain on a rail."
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        photo, prompt = body["messages"][0]["content"]
        content = base64.b64decode(photo["image_url"]["url"].partition(",")[2])
        self.server.asked.append(body | {"photo": content, "prompt": prompt["text"], "headers": self.headers})
        answer = self.server.answer(Image.open(io.BytesIO(content)), prompt["text"])
        if isinstance(answer, str):
            self._send(200, {"choices": [{"message": {"content": answer}, "finish_reason": "stop"}]})
        elif answer:
            self._send(answer[0], {"error": {"message": answer[1]}})

    def _send(self, status, value):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.send_header("Location", f"{self.server.address}/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())
