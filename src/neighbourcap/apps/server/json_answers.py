"""The caption and the keywords as JSON, in the shape of a request's schema. What a captioner can't fill is refused."""

import json
from collections.abc import Mapping
from typing import Any

from ...errors import SettingError

_CAPTION_FIELDS = ("caption", "description", "alt_text", "text")
_LABEL_FIELDS = ("labels", "keywords", "tags")
# PhotoPrism drops a label by its confidence, which it takes for the chance of being true. A name's similarity or a
# word's share of the photo is no such chance, and may be small for a sure label. This is what it assumes without one.
_LEAST_CONFIDENCE = 0.5
_TYPES = {str: "string", float: "number", list: "array", dict: "object"}


def json_answer(result: Mapping[str, Any], schema: dict[str, Any]) -> str:
    """An empty schema gets the caption, and labels as PhotoPrism reads them."""
    scores = {each["name"]: each["score"] for each in result["names"]}
    scores |= {each["word"]: each["score"] for each in result.get("attributes", ())}
    scores = {name: round(min(max(float(score), 0.0), 1.0), 3) for name, score in scores.items()}
    labels = [
        {"name": name, "confidence": max(score, _LEAST_CONFIDENCE), "topicality": score}
        for name, score in scores.items()
    ]
    if schema in ({}, {"type": "object"}):
        return json.dumps({"caption": result["generated_text"], "labels": labels}, ensure_ascii=False)
    caption = {"text": result["generated_text"], "confidence": round(result["confidence"] or _LEAST_CONFIDENCE, 3)}
    known = dict.fromkeys(_CAPTION_FIELDS, caption) | dict.fromkeys(_LABEL_FIELDS, labels)
    try:
        return json.dumps(_shaped(known | {"confidence": caption["confidence"]}, schema, schema), ensure_ascii=False)
    except (AttributeError, KeyError, TypeError, StopIteration, RecursionError) as error:
        raise SettingError("The request's JSON schema isn't valid.") from error


def _shaped(value: Any, schema: dict[str, Any], root: dict[str, Any], field: str = "the answer") -> Any:
    if "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        return _shaped(value, target, root, field)
    if "anyOf" in schema:
        return _shaped(value, next(each for each in schema["anyOf"] if each.get("type") != "null"), root, field)
    kinds = schema.get("type", "object" if "properties" in schema else _TYPES[type(value)])
    kinds = [kinds] if isinstance(kinds, str) else kinds
    while isinstance(value, dict) and "string" in kinds:
        value = value.get("name", value.get("text"))
    if _TYPES[type(value)] not in kinds or "enum" in schema or "const" in schema:
        raise _unanswerable(field)
    if isinstance(value, list):
        return [_shaped(each, schema.get("items", {}), root, field) for each in value[: schema.get("maxItems")]]
    if isinstance(value, dict) and "properties" in schema:
        known = {_plain(name): each for name, each in value.items()}
        for name in schema.get("required", ()):
            if _plain(name) not in known:
                raise _unanswerable(name)
        fields = schema["properties"].items()
        return {name: _shaped(known[_plain(name)], own, root, name) for name, own in fields if _plain(name) in known}
    return value


def _plain(field: str) -> str:
    """The same for `alt_text`, `AltText` and `Alt text`."""
    return "".join(filter(str.isalnum, field.casefold()))


def _unanswerable(field: str) -> SettingError:
    return SettingError(
        f"This model captions and doesn't follow prompts, so it can't fill {str(field)[:100]!r} as the schema asks. "
        f"It fills the text fields {', '.join(_CAPTION_FIELDS)} and the lists {', '.join(_LABEL_FIELDS)}."
    )
