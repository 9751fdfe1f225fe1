"""The two tokenizers: an open vocabulary that gives text back as written, and the papers' word list."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from .normalising import tidy_caption

TOKENIZER_TYPES = ("open", "word")
PAD, BOS, EOS, UNK = "<pad>", "<s>", "</s>", "<unk>"
_USUAL_MIN_COUNT = 5
_WANTED_COVERAGE = 0.95
_LONGEST_WORD_BYTES = 32  # anything longer is a phrase in a script without spaces


class SpecialTokens(NamedTuple):
    """The ids of the tokens that stand for no text. The defaults are those of a new tokenizer."""

    pad: int = 0
    start: int = 1
    end: int = 2
    unknown: int | None = None

    @classmethod
    def of(cls, source: Any) -> Self:
        """From a tokenizer, or from the config of a model that has none yet."""
        return cls(source.pad_token_id, source.bos_token_id, source.eos_token_id, getattr(source, "unk_token_id", None))

    @property
    def unwritten(self) -> list[int]:
        return [token for token in (self.pad, self.start, self.unknown) if token is not None]

    def is_real(self, ids: Tensor) -> Tensor:
        """Beam search fills a finished row with the padding or the end token."""
        return (ids != self.pad) & ((ids == self.end).cumsum(1) - (ids == self.end).long() == 0)


def train_tokenizer(
    captions: Iterable[str], tokenizer_type: str, min_count: int | None = None, max_subwords: int = 8000
) -> Any:
    backend = _blank_open_tokenizer() if tokenizer_type == "open" else _blank_word_tokenizer()
    counts = _count_words(backend, captions)
    frequent = _frequent_words(backend, counts, min_count)
    if tokenizer_type == "open":
        _train_subwords(backend, counts, set(frequent), max_subwords)
    return _wrap(_with_words(backend, frequent))


def extend_tokenizer(tokenizer: Any, captions: Iterable[str], min_count: int | None = None) -> Any:
    """A tokenizer that also has the frequent words of `captions`. Every earlier token keeps its id."""
    backend = tokenizer.backend_tokenizer
    return _wrap(_with_words(backend, _frequent_words(backend, _count_words(backend, captions), min_count)))


def _blank_open_tokenizer() -> Tokenizer:
    backend = Tokenizer(models.BPE())
    backend.normalizer = normalizers.Prepend(" ")  # so that a word is the same token at the start as later
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", 1, 0)])
    return backend


def _blank_word_tokenizer() -> Tokenizer:
    vocabulary = {token: index for index, token in enumerate((PAD, BOS, EOS, UNK))}
    backend = Tokenizer(models.WordLevel(vocabulary, unk_token=UNK))
    # Apostrophes and hyphens stay inside words ("man's t-shirt"); all other punctuation goes.
    punctuation = Regex(r"[^\p{L}\p{M}\p{N}'-]|(?<![\p{L}\p{M}\p{N}])['-]|['-](?![\p{L}\p{N}])")
    backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), normalizers.Replace(punctuation, " ")])
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return backend


def _count_words(backend: Tokenizer, captions: Iterable[str]) -> Counter[str]:
    normalise, split = backend.normalizer.normalize_str, backend.pre_tokenizer.pre_tokenize_str
    return Counter(word for caption in captions for word, _ in split(normalise(tidy_caption(caption))))


def _frequent_words(backend: Tokenizer, counts: Counter[str], min_count: int | None) -> list[str]:
    """By default, the count of five drops until a small set of captions is covered."""
    is_open = isinstance(backend.model, models.BPE)
    if min_count is None:
        min_count = _USUAL_MIN_COUNT
        wanted = _WANTED_COVERAGE * counts.total()
        while min_count > (2 if is_open else 1) and sum(n for n in counts.values() if n >= min_count) < wanted:
            min_count -= 1
    words = [word for word, n in counts.items() if n >= min_count and not (is_open and len(word) > _LONGEST_WORD_BYTES)]
    return sorted(words, key=lambda word: (-counts[word], word))


def _train_subwords(backend: Tokenizer, counts: Counter[str], frequent: set[str], most: int) -> None:
    """Subwords serve only the rare words, so their number follows the amount of rare text."""
    rare = [word for word in sorted(counts) if word not in frequent for _ in range(counts[word])]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    merges = min(max(sum(map(len, rare)) // 100, 256), most)
    trainer = trainers.BpeTrainer(
        vocab_size=len(alphabet) + merges,
        min_frequency=2,
        special_tokens=[PAD, BOS, EOS],
        initial_alphabet=alphabet,
        show_progress=False,
    )
    subwords = Tokenizer(models.BPE())
    subwords.train_from_iterator(rare, trainer)
    backend.model = subwords.model


def _with_words(backend: Tokenizer, words: Sequence[str]) -> Tokenizer:
    state = json.loads(backend.to_str())
    vocabulary = state["model"]["vocab"]
    for word in words:
        vocabulary.setdefault(word, len(vocabulary))
    if state["model"]["type"] == "BPE":
        state["model"]["ignore_merges"] = True  # a word in the vocabulary is taken whole
    return Tokenizer.from_str(json.dumps(state))


def _wrap(backend: Tokenizer) -> Any:
    backend.post_processor = processors.TemplateProcessing(
        single=f"{BOS} $A {EOS}", special_tokens=[(token, backend.token_to_id(token)) for token in (BOS, EOS)]
    )
    unknown = {} if isinstance(backend.model, models.BPE) else {"unk_token": UNK}
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token=PAD,
        bos_token=BOS,
        eos_token=EOS,
        split_special_tokens=True,  # "<s>" in a caption is text
        clean_up_tokenization_spaces=False,
        model_input_names=["input_ids", "attention_mask"],
        **unknown,
    )
