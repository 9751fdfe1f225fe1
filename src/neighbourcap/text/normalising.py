"""Captions as a model reads them. Case and punctuation stay; only spacing is mended."""

import re
import unicodedata

# Data sets that were tokenised before they were published write "the man 's dog , running ."
_DETACHED = re.compile(r" (?=(?:[.,]+|'s|n't)(?: |$))")


def tidy_caption(text: str) -> str:
    return _DETACHED.sub("", " ".join(unicodedata.normalize("NFC", text).split()))
