"""Penn Treebank tokenisation, as the Stanford tokenizer behind the published COCO scores does it."""

import regex

# Words that keep their full stop, in any case.
_ABBREVIATIONS = """
    mr mrs ms dr drs prof sen rep gov gen col lt maj sgt cpl pvt capt adm rev hon pres jr sr bros esq
    st ste ave blvd rd mt ft sq bldg inc co cos corp ltd plc dept univ assn intl etc vs cf al est ext tel
    jan feb mar apr jun jul aug sep sept oct nov dec mon tue tues wed thu thurs fri
    ala ariz calif colo conn fla ga ind kan ky md mich minn mo mont neb nev okla penn tenn va vt wis wyo
"""
# These are ordinary words too, so they keep it only with a capital.
_CAPITALISED_ABBREVIATIONS = "Ark Del Ill La Mass Miss Ore Pa Tex Wash"

_LETTER = r"[\p{L}\p{M}]"
_ALPHANUMERIC = r"[\p{L}\p{M}\p{Nd}]"
_CLITIC = rf"'(?i:s|m|d|re|ve|ll)(?!{_LETTER})"
_WORD = rf"{_LETTER}{_ALPHANUMERIC}*"
_PART = rf"(?:[dDoOlL]'(?={_ALPHANUMERIC}{{2}}))?{_ALPHANUMERIC}+"
_ASCII_PART = r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
_INITIALS = r"[A-Za-z](?:\.[A-Za-z])*\."

# At each position the longest match wins, and among equals the first.
_RULES = [
    regex.compile(pattern)
    for pattern in (
        rf"{_PART}(?:[-_\u2010\u2011]{_PART})*",  # t-shirt, o'clock, 4x4
        rf"{_WORD}(?:[.!?]{_WORD})*",  # example.com, and sentences with no space between them
        r"[A-Za-z0-9][A-Za-z0-9.,]{0,40}(?:-[A-Za-z0-9]+)+",  # 3.5-inch
        rf"{_ASCII_PART}(?:/{_ASCII_PART}){{1,2}}",  # black/white
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        r"[A-Z]+(?:[&+][A-Z]+)+",  # AT&T
        _INITIALS,
        rf"(?i:{'|'.join(_ABBREVIATIONS.split())})\.",
        rf"(?:{'|'.join(_CAPITALISED_ABBREVIATIONS.split())})\.",
        _CLITIC,
        rf"(?i:n't)(?!{_LETTER})",
        r"(?i:'n'|'n$|'em|'till?|'cause|'[2-9]0s|'\d\d$|ol'|dunkin'|somethin'|c'mon|s'mores)",
        rf"(?i:y'(?={_LETTER})|[ldj]'(?!{_LETTER}))",
        rf"[A-HJ-XZn]'{_LETTER}{{2,}}",  # M'Baku
        rf"{_LETTER}{{1,40}}[aeiouyAEIOUY]'[aeiouA-Z]{_LETTER}*",  # ma'am
        r"https?://[^\"<>|(){}]*[^\"<>|(){}.!?,-]",
        r"[A-Za-z0-9][\w.+-]{0,63}@\w+(?:[.-]\w+)*",
        rf"#{_LETTER}+|@[A-Za-z_]\w*",
        r"</?[A-Za-z][A-Za-z0-9]*>",
        r"[:;=]-?[()DPp](?![A-Za-z0-9])",  # :)
        r"\.{3,}|-+|[?!]+|\*+|_+|#+|''|``",
        r"(?s:.)",
    )
]
# Where a space belongs although none was typed: is|n't, dog|'s, can|not, gon|na.
_SEAMS = regex.compile(
    rf"(?<=[A-Za-z])(?=(?i:n't)(?!{_LETTER}))|(?<={_ALPHANUMERIC})(?={_CLITIC})"
    r"|(?i:(?<=(?<![\w-])can)(?=not(?![\w-])))"
    r"|(?i:(?<=\b(?:gon|wan))(?=na\b)|(?<=\bgot)(?=ta\b)|(?<=\b(?:lem|gim))(?=me\b))"
)
_TYPOGRAPHY = str.maketrans({"\u2019": "'", "\u2018": "`", "\u00ad": None})
_BRACKETS = str.maketrans({"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"})
_SYMBOLS = {'"': "''", "€": "$", "£": "#", "¢": "cents", "¼": "1/4", "½": "1/2", "¾": "3/4"}


def ptb_tokens(text: str) -> list[str]:
    """The lower-case tokens of `text`, punctuation included."""
    tokens = []
    for piece in _SEAMS.sub(" ", text.translate(_TYPOGRAPHY).replace("&amp;", "&")).split():
        start = 0
        while start < len(piece):
            end = max(match.end() for rule in _RULES if (match := rule.match(piece, start)))
            token = piece[start:end]
            tokens.append(_SYMBOLS.get(token, token).lower().translate(_BRACKETS))
            start = end
    return tokens
