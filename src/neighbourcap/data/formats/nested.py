"""Rows whose captions lie deep inside them, made flat: conversations and Label Studio's tasks."""

import re
from typing import Any

from .records import Problems
from .values import as_text, pick, plain_name

_ANSWERING_ROLES = {"assistant", "gpt", "chatgpt", "model", "bot"}
_IMAGE_IN_PROMPT = re.compile(r"(?:<img>|<\|vision_start\|>)([^<]+)<")  # Qwen-VL
_IMAGE_IN_PART = ("image_url.url", "image_url", "image", "url", "path", "fileData.fileUri", "file_data.file_uri")


def objects_in(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def is_conversation(value: object) -> bool:
    return any(map(_is_answer, objects_in(value)))


def _is_answer(turn: dict[str, Any]) -> bool:
    return plain_name(turn.get("role") or turn.get("from")) in _ANSWERING_ROLES


def flat_conversation(row: dict[str, Any], column: str, place: str, problems: Problems) -> dict[str, Any]:
    """The first answer takes the conversation's place, and an image that its turns name goes under `image`."""
    answers, images = [], []
    for turn in objects_in(row.get(column)):
        content = turn.get("content") or turn.get("value") or turn.get("text") or turn.get("parts")
        parts = objects_in(content)
        text = " ".join(as_text(part.get("text")) for part in parts) if parts else as_text(content)
        if _is_answer(turn):
            answers.append(text)
        else:
            images += _IMAGE_IN_PROMPT.findall(text)
            images += [next(filter(None, (pick(part, key) for key in _IMAGE_IN_PART)), None) for part in parts]
    if len(answers) > 1:
        problems.add(place, "longer conversation", f"of its {len(answers)} answers, the first is taken as the caption")
    images = list(filter(None, images))
    return row | {column: answers[:1]} | ({"image": images} if images and not row.get("image") else {})


def flat_task(row: dict[str, Any]) -> dict[str, Any]:
    """The task's data become columns, and so does each text field that was filled in for the whole image."""
    fields: dict[str, list[Any]] = {}
    for annotation in objects_in(row.get("annotations")):
        for result in [] if annotation.get("was_cancelled") else objects_in(annotation.get("result")):
            if result.get("type") == "textarea" and pick(result, "value.x") is None:
                fields.setdefault(as_text(result.get("from_name")) or "text", []).append(pick(result, "value.text"))
    return row | (row["data"] if isinstance(row.get("data"), dict) else {}) | fields
