"""Cuts a COCO caption to its core: no preamble, no opinion, and no filler such as "sitting on top of"."""

import re

from neighbourcap.text.articles import article_for

_PREAMBLE = re.compile(
    r"^(?:(?:there|this|these|here|it) (?:is|are) |there's )?"
    r"(?:(?:an? |the |this )?(?:close[ -]?up )?"
    r"(?:image|picture|photo|photograph|shot|view|close[ -]?up) (?:of|shows) )?"
)
_OPINION = re.compile(
    r"\b(?:very|really|beautiful|pretty|cute|adorable|nice|nicely|lovely|delicious|tasty|yummy|lush|fancy|neat|neatly"
    r"|elegant|interesting|attractive|handsome|happy|happily|scenic|gorgeous|cozy|different|various|professional"
    r"|large|small|big|huge|tiny)\b,? (?!and |of |in |on |with )"
)
_UNSEEN = re.compile(
    r",? (?:(?:and |is |are )?(?:getting ready|ready|about|preparing|trying|waiting) to|as if|because) .+"
)
_EMPTY_VERB = re.compile(r" (?:that|which|who) (?:is|are)\b| (?:is|are)(?= (?:\w+ing|parked|on|in|next|near|at)\b)")
_AT_REST = re.compile(
    r" (?:sitting|sits|sit|setting|resting|rests|placed|laying|lying)"
    r"(?= (?:on|in|inside|next|near|by|beside|under|at)\b)"
)
_LIVING = re.compile(
    r"\b(?:m[ae]n|wom[ae]n|people|child|children|bab(?:y|ies)|lad(?:y|ies)|someone|couple|family|pupp(?:y|ies)|sheep"
    r"|cattle|kitty|(?:person|boy|girl|kid|guy|toddler|adult|player|skier|snowboarder|surfer|dog|cat|kitten|bird|bear"
    r"|cow|horse|zebra|giraffe|elephant|animal|parrot|seagull|pigeon|owl|duck)s?)\b"
)
_ARTICLE = re.compile(r"\ban? (?=([a-z]\w+))")


def plain_caption(caption: str) -> str:
    text = " ".join(caption.lower().split()).rstrip(" .")
    for pattern in (_PREAMBLE, _OPINION, _EMPTY_VERB):
        text = pattern.sub("", text)
    if (unseen := _UNSEEN.search(text)) and len(text[: unseen.start()].split()) >= 4:
        text = text[: unseen.start()]
    text = re.sub(r"\b(?:on (?:the )?top of|atop(?: of)?|ontop of)\b", "on", text)
    text = _AT_REST.sub(lambda verb: verb[0] if _LIVING.search(verb.string[: verb.start()]) else "", text)
    text = _ARTICLE.sub(lambda found: "an " if article_for(found[1].rstrip("s")) == "an" else "a ", text)
    return f"{text[:1].upper()}{text[1:]}." if text else caption
