"""Which of a scene's captions are learned, and in what form."""

from collections.abc import Sequence

import numpy as np

from ..metrics.reward import CiderReward

_FREQUENCY_SAMPLE, _SCENES_AT_ONCE = 10_000, 2_000


def as_sentence(caption: str) -> str:
    """With a capital letter and a full stop, which people who caption a data set often leave out."""
    text = caption.strip()
    text = text.lower() if text.isupper() or text.istitle() else text
    return text[:1].upper() + text[1:] + "." * text[-1:].isalnum()


def typical_captions(scenes: Sequence[Sequence[str]], count: int | None) -> list[list[int]]:
    """For each scene, the numbers of the `count` captions that agree most with the rest. None keeps all."""
    kept = [list(range(len(captions))) for captions in scenes]
    crowded = [number for number, captions in enumerate(scenes) if count and len(captions) > count]
    cider = CiderReward(scenes[:: len(scenes) // _FREQUENCY_SAMPLE + 1]) if crowded else None
    for start in range(0, len(crowded), _SCENES_AT_ONCE):
        assert cider is not None
        numbers = crowded[start : start + _SCENES_AT_ONCE]
        part = [scenes[number] for number in numbers]
        agreement = cider([text for own in part for text in own], [own for own in part for _ in own])
        for number, own in zip(numbers, np.split(agreement, np.cumsum([*map(len, part)])[:-1]), strict=True):
            kept[number] = sorted(np.argsort(-own, kind="stable")[:count].tolist())
    return kept
