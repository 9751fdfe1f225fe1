"""A language model that attends to a photo's attributes, and can spell out one that it was never trained to say."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...memory.keywords import KeywordIndex
from ...text.articles import ARTICLES, article_for
from ...text.caption_encoder import CaptionEncoder, pad_ids
from ...text.tokenizers import SpecialTokens
from ..decoders.base import Context, Decoder, Rows, State, Step
from ..decoders.loop_linear import LoopLinear
from ..sequence_model import SequenceModel

_NO_TOKEN = -1
_NEVER = -1e4  # finite, since the gradient of `logaddexp` between two infinities isn't
_SMALLEST_SHARE = 1e-4
# The first log-odds of copying any attribute, and what is added for one that is begun, is still wanted, or was said.
_FIRST_ODDS = (-4.0, 6.0, 1.0, -2.0)


def _wrong_articles(encoder: CaptionEncoder) -> Tensor:
    """For each of `ARTICLES`, the tokens that its nouns can't follow, as in "a owl" and "a binoculars"."""
    spellings = ("a", "A", "an", "An")
    tokens = {text: ids[0] for text, ids in zip(spellings, encoder.tokens(spellings), strict=True) if len(ids) == 1}
    return pad_ids([[token for text, token in tokens.items() if text.lower() != own] for own in ARTICLES], _NO_TOKEN)


class CopyingModel(SequenceModel):
    """Each attribute points at the next token of its own spelling, and that token gains in likelihood.

    So `generate`, the guides and the evidence see ordinary tokens. The state tracks, for each attribute, how many of
    its tokens have just been written and whether it has been said.
    """

    def __init__(self, config: Any, special: SpecialTokens, decoder: Decoder) -> None:
        super().__init__(config, config.vocab_size, special, decoder)
        size, self.hidden_size, self.count = config.embedding_size, config.hidden_size, config.open_attributes
        self.meaning = nn.Linear(config.region_size, size)
        nn.init.normal_(self.meaning.weight, std=0.7 * config.region_size**-0.5)
        self.facts = nn.Linear(len(ARTICLES) + 3, size, bias=False)
        self.roles = nn.Linear(size, 3 * size)
        self.while_spelling = nn.Parameter(torch.randn(size))
        self.query = LoopLinear(config.hidden_size, size + len(_FIRST_ODDS))
        self.attended = LoopLinear(size, config.hidden_size, bias=False)

    def read_attributes(
        self, index: KeywordIndex, shares: Tensor, wanted: Sequence[Sequence[str]], encoder: CaptionEncoder
    ) -> Context:
        """Each image gets its wanted words, listed or not, and then those with the largest shares."""
        count, device = max(self.count, *map(len, wanted)), shares.device
        best = shares.topk(min(self.count, shares.shape[1])).indices.tolist()
        own = [[*dict.fromkeys([*w, *(index.words[r] for r in rows)])] for w, rows in zip(wanted, best, strict=True)]
        own = [words[: max(self.count, len(given))] for words, given in zip(own, wanted, strict=True)]
        words = [word for image in own for word in image + [""] * (count - len(image))]

        def by_image(values: Any) -> Tensor:
            return torch.as_tensor(values, device=device).unflatten(0, (len(own), count))

        pieces = by_image(pad_ids([[*ids, _NO_TOKEN] for ids in encoder.tokens(words)], _NO_TOKEN))
        rows, lengths = by_image([index.rows.get(word, -1) for word in words]), (pieces != _NO_TOKEN).sum(2)
        is_wanted = torch.arange(count, device=device) < torch.tensor([[len(given)] for given in wanted], device=device)
        share = shares.gather(1, rows.clamp_min(0)) * (rows >= 0)
        articles = by_image([ARTICLES.index(article_for(word)) for word in words])
        article = F.one_hot(articles, len(ARTICLES))
        facts = torch.stack([is_wanted, share, share.clamp_min(_SMALLEST_SHARE).log() / 4], dim=2)
        directions = index.directions(rows) * (rows >= 0)[..., None] * index.vectors.shape[1] ** 0.5
        attributes = self.meaning(directions) + self.facts(2 * torch.cat([article, facts], dim=2).to(directions))
        attributes = attributes + self.embed(pieces[..., 0].clamp_min(0)) * (lengths == 1)[..., None] / 2
        keys, as_said, as_wanted = self.roles(self.dropout(attributes)).to(directions.dtype).chunk(3, dim=2)
        kinds = index.kind_rows.to(device)[rows]
        return {
            "attribute_kin": (kinds[:, :, None] == kinds[:, None]) & (rows >= 0)[:, None] & (rows >= 0)[..., None],
            "attribute_pieces": pieces,
            "attribute_lengths": lengths,
            "attribute_wrong_articles": _wrong_articles(encoder).to(device)[articles],
            "attribute_is_wanted": is_wanted,
            "attribute_keys": keys,
            "attribute_values": as_said,
            "attribute_inputs": torch.cat([as_said, as_wanted], dim=1),
        }

    def word_parameters(self) -> list[nn.Parameter]:
        return [weight for layer in (self.meaning, self.facts, self.roles, self.query) for weight in layer.parameters()]

    def _words(self, ids: Tensor) -> Tensor:
        return self.dropout(self.embed(ids))  # `_step` projects them, once the attributes have joined

    def _initial_state(self, context: Context) -> State:
        lengths = context["attribute_lengths"]
        return *self.decoder.initial_state(context), torch.zeros_like(lengths), torch.zeros_like(lengths).bool()

    def _step(self, ids: Tensor, words: Tensor, state: State, context: Context, rows: Rows) -> Step:
        *inner, written, was_said = state
        pieces, lengths = rows.of_image(context["attribute_pieces"]), rows.of_image(context["attribute_lengths"])
        goes_on = pieces.gather(2, written[..., None])[..., 0] == ids[:, None]
        written = torch.where(goes_on, written + 1, (pieces[..., 0] == ids[:, None]).long())
        just_said = (written == lengths) & (lengths > 0)
        written, was_said = written.masked_fill(just_said, 0), was_said | just_said
        is_begun, is_due = written > 0, rows.of_image(context["attribute_is_wanted"]) & ~was_said

        def mixed(weights: Tensor, name: str) -> Tensor:
            return rows.by_row(rows.by_image(weights.to(context[name].dtype)) @ context[name])

        words = words + mixed(torch.cat([just_said, is_due], dim=1), "attribute_inputs")
        words = words + is_begun.any(1, keepdim=True) * self.while_spelling
        output, inner_state, looked = self.decoder.step(
            self.decoder.word_projection(words), tuple(inner), context, rows
        )

        query, odds = self.query(output).split([words.shape[1], len(_FIRST_ODDS)], dim=1)
        scores = rows.by_row(rows.by_image(query * query.shape[1] ** -0.5) @ context["attribute_keys"].mT).float()
        flags = torch.stack([torch.ones_like(is_due), is_begun, is_due, was_said], dim=2)
        scores = scores + (flags * (odds.float() + scores.new_tensor(_FIRST_ODDS))[:, None]).sum(2)
        scores = scores.masked_fill(lengths == 0, _NEVER)
        output = output + self.attended(mixed(scores.softmax(1), "attribute_values"))
        # A "dog" and then a "corgi" would be two animals.
        is_spent = (was_said[:, None] & rows.of_image(context["attribute_kin"])).any(2) & ~is_begun & ~is_due
        is_misfit = (rows.of_image(context["attribute_wrong_articles"]) == ids[:, None, None]).any(2) & ~is_begun
        scores = scores.masked_fill(is_spent | is_misfit, _NEVER)
        pointed_at = pieces.gather(2, written[..., None])[..., 0].clamp_min(0)
        outputs = torch.cat([output.float(), scores, pointed_at.float()], dim=1)
        return Step(outputs, (*inner_state, written, was_said), looked)

    def logits(self, outputs: Tensor) -> Tensor:
        """An attribute's score is its log-odds against all of the decoder's own words together."""
        own = super().logits(outputs[:, : self.hidden_size].to(self.while_spelling.dtype)).float().log_softmax(1)
        scores, tokens = outputs[:, self.hidden_size :].chunk(2, dim=1)
        tokens = tokens.long()
        is_same = tokens[:, :, None] == tokens[:, None]
        copied = torch.where(is_same, scores[:, None], _NEVER).logsumexp(2)
        gains = F.softplus(copied - own.gather(1, tokens))
        return own.scatter_add(1, tokens, gains / is_same.sum(2))
