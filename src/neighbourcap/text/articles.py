"""The English article that goes before a noun, as far as its spelling tells."""

import re

ARTICLES = ("a", "an", "some")
_PLURAL = re.compile(r"(?<![suia])(?<!\blen)(?<!\bof arm)s$")  # but not "glass", "cactus", "canvas" or "lens"
_VOWEL_SOUND = re.compile(r"(?!uni|uk|ut|uri|us[be]|eu|ewe|one)[aeiou]|hour|x-")


def article_for(noun: str) -> str:
    return "some" if _PLURAL.search(noun) else "an" if _VOWEL_SOUND.match(noun) else "a"
