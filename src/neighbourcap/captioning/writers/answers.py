"""From a chat model's answer to a caption: no chat, no preamble, no loop and no cut-off sentence."""

import regex

from ...checking.fitting import beginnings, fitted, sentences_of
from ...text.caption_limits import MAX_CAPTION_CHARACTERS
from .prompts import Prompt

_PICTURE = r"(?:image|picture|photo|photograph)"
_THE_PICTURE = rf"(?:the|this) (?:given |provided |attached )?{_PICTURE}(?: you(?:'ve)? (?:provided|sent|shared))?"
_SHOWS = r"(?:shows|depicts|features|displays|captures|contains|presents|portrays|showcases|illustrates|consists of)"
_WE_SEE = r"(?:(?:i|we|you|one) (?:can )?(?:see|observe)(?: that)?(?: there (?:is|are))?|there (?:is|are))"
_THOUGHTS = regex.compile(r"(?is)^.*</think(?:ing)?>|<think(?:ing)?>.*")
_NEXT_TURN = regex.compile(r"(?s)(?:<\|(?:im_end|eot_id|end)\|>|<end_of_\w+>|\n(?:User|Human|USER):).*")
_MARKUP = regex.compile(
    r"(?m)^\s*(?:#+ .*|```\w*|-{3,}|\*\*[^*\n]{1,40}\*\*:?)\s*$(?=\s*\S)|```|^\s*(?:[-*•>]|#+|\d+\.) +|\*\*|[\0-\x08]"
)
_CHAT = regex.compile(
    r"(?i)^(?:(?:sure|certainly|of course|okay|ok|absolutely)(?:[,!.]\s*)"
    r"|here(?:'s| is| are) [^.:\n]{0,120}\b(?:caption|description|text|sentence|answer)s?\b[^.:\n]{0,120}[:.]\s*"
    r"|(?:assistant|answer|(?:short |image )?(?:caption|description)|alt[ -]text|option \d[^:\n]{0,30}):\s*)+"
)
_PREAMBLE = regex.compile(
    rf"(?i)^(?:in {_THE_PICTURE},?(?: {_WE_SEE})?|{_THE_PICTURE} (?:also |appears to |seems to )?"
    rf"(?:{_SHOWS}|show|depict|(?:is|be)(?: an? {_PICTURE})? of|(?:is|be)(?= an? ))(?: that)?"
    rf"|(?:(?:this|it) is |it's )?an? {_PICTURE} (?:of|showing)|(?:this|it) is(?= an? )|(?:here )?{_WE_SEE}"
    r"|(?:das|dieses) (?:bild|foto) zeigt(?= eine? )|(?:l'image|cette image|la photo) montre"
    r"|(?:la|esta) (?:imagen|foto) muestra|l'immagine mostra|a imagem mostra|de afbeelding toont)[:,]? (?=\S)"
)
_SEEN_AGAIN = regex.compile(r"(?i)(?<=\band |, )(?:also )?(?:i|we) can (?:also )?see (?:there (?:is|are) )?")
_SEEN_LATER = regex.compile(r"(?i)\b(?:i|we) can (?:also )?see (?:there (?:is|are) )?(?=an? )")
_FAREWELL = regex.compile(
    r"(?i)^(?:let me know|would you like|do you want|is there anything|if you (?:have|need|want|would|'d)|i hope"
    r"|hope (?:this|that)|feel free|please (?:let|note|provide)|note:|option \d|(?:there is )?no (?:\w+ )?text)"
)
_REFUSAL = regex.compile(
    r"(?i)^(?:(?:i'm|i am) (?:\w+ )?(?:sorry|afraid|unable|not able)|sorry\b|i apologi[sz]e|as an? (?:ai|language)\b"
    r"|(?:unfortunately, )?i (?:can't|cannot|can not|won't|will not|don't|do not|must decline|couldn't)\b"
    r"|unfortunately\b|(?:there is )?no (?:image|photo|picture)\b|(?:unable to|unanswerable)\b"
    r"|(?:please|could you(?: please)?) (?:provide|upload|share|attach)|how can i (?:help|assist)"
    r"|it (?:seems|looks like) (?:that )?(?:you|there is no|no image)|(?:hello|hi)[!,]"
    r"|(?:es )?tut mir leid|(?:leider kann ich|ich kann)\b|(?:je suis )?désolé|je ne peux|lo siento|no puedo"
    r"|mi dispiace|non posso|desculpe|não posso|het spijt me|извините|к сожалению|申し訳|抱歉|对不起|很抱歉|죄송)"
)
_LOOP = regex.compile(r"(?<!\w)(\w.{1,120}?[ ,]+)\1{2,}|(\p{L}{1,20}?)\2{7,}")
_STOPPED = regex.compile(r"[\p{Sentence_Terminal}…][\"'”’»“」)]*$")  # noqa: RUF001
_QUOTED = regex.compile(r"\"[^\"]*\"|“[^”]*”|„[^“]*“|«[^»]*»|「[^」]*」")
_ENGLISH = frozenset(("the", "with", "and", "this", "that", "its", "their", "wearing", "sitting", "standing", "there"))
_MOSTLY_ENGLISH = frozenset(("a", "an", "is", "are", "of", "on", "in", "at", "to", "by", "two"))  # but not only
_ENGLISH_PHRASE = regex.compile(r"\b(?:of|on|in|at|is|by) an? \w")


class NoCaptionError(ValueError):
    """Its message completes "the model ..."."""


def caption_of(answer: str, is_cut: bool, prompt: Prompt, is_english: bool = True) -> str:
    """`is_cut` says that the model ran out of tokens."""
    text = _MARKUP.sub("", _NEXT_TURN.sub("", _THOUGHTS.sub("", answer[: 10 * MAX_CAPTION_CHARACTERS])))
    text = _CHAT.sub("", text.replace("\u2019", "'").strip()[:MAX_CAPTION_CHARACTERS])
    if _REFUSAL.match(text):
        raise NoCaptionError(f"refused: “{' '.join(text[:120].split())}”")
    sentences = [each for line in text.splitlines() for each in sentences_of(_unwrapped(" ".join(line.split())))]
    if is_cut and sentences and not _is_whole(sentences[-1]):
        sentences[-1:] = [] if len(sentences) > 1 else [_ended(sentences[0], prompt)]
    kept: dict[str, str] = {}
    for sentence in sentences:
        if kept and (_FAREWELL.match(sentence) or _REFUSAL.match(sentence) or sentence.endswith(":")):
            continue
        if loop := _LOOP.search(sentence):
            sentence = _ended(sentence[: loop.end(1 if loop[1] else 2)] + " x", prompt)
        if not kept:
            sentence = _SEEN_AGAIN.sub("", _PREAMBLE.sub("", _PREAMBLE.sub("", sentence)))
        sentence = _SEEN_LATER.sub("there is ", _SEEN_AGAIN.sub("", sentence))
        if regex.search(r"\w", sentence):
            kept.setdefault(sentence.casefold(), _as_sentence(sentence) if prompt.is_prose else sentence)
    if not (text := regex.sub(r"(?<=[。！？]) ", "", " ".join(list(kept.values())[: prompt.sentences]))):  # noqa: RUF001
        raise NoCaptionError("gave no caption")
    if not is_english and _reads_as_english(text):
        raise NoCaptionError("answered in English, so it may not know that language")
    text = _capitalised(text) if text[:1] != answer.strip()[:1] else text
    return fitted(text, prompt.characters) if prompt.characters else text


def has_enough(answer: str, prompt: Prompt) -> bool:
    """Whether the rest of this answer would be thrown away."""
    if prompt.sentences is None or _THOUGHTS.sub("", answer) != answer:
        return False
    whole = sentences_of(_CHAT.sub("", _MARKUP.sub("", answer).strip()))[:-1]
    return len(whole) >= prompt.sentences


def _is_whole(sentence: str) -> bool:
    return bool(_STOPPED.search(sentence)) and sentence.count('"') % 2 == 0


def _ended(cut: str, prompt: Prompt) -> str:
    """The last word may be half of one."""
    if not prompt.is_prose and cut.count(",") > 2:
        return ", ".join(dict.fromkeys(tag.strip() for tag in cut.split(",")[:-1]))
    if cut.count('"') % 2 and len(words := cut.rpartition('"')[2].split()) > 1:  # amid a long text that it is reading
        return f'{cut.rpartition(chr(34))[0]}"{" ".join(words[:-1])}…"'
    return max(beginnings(cut), key=len, default=cut.rpartition(" ")[0].rstrip(",;: ") or cut)


def _unwrapped(line: str) -> str:
    return line[1:-1].strip() if _QUOTED.fullmatch(line) or regex.fullmatch(r"\*[^*]+\*", line) else line


def _as_sentence(text: str) -> str:
    text = regex.sub(r'(?<=[.!?]["”])\.$', "", text)
    is_ended = _STOPPED.search(text) or regex.search(r"\p{Thai}$", text)
    stop = "。" if regex.search(r"[\p{Han}\p{Hiragana}\p{Katakana}]$", text) else "."
    return _capitalised(text if is_ended else text.rstrip(",;: ") + stop)


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:] if text.partition(" ")[0].islower() else text  # not "iPhone"


def _reads_as_english(text: str) -> bool:
    words = regex.findall(r"\w+", plain := _QUOTED.sub("", text).lower())
    sure = sum(word in _ENGLISH or (len(word) > 5 and word.endswith("ing")) / 2 for word in words)
    sure += len(_ENGLISH_PHRASE.findall(plain))
    return sure >= 1 and 4 * (sure + sum(word in _MOSTLY_ENGLISH for word in words)) >= len(words) and plain.isascii()
