"""Fits the check of words: first its witnesses, on captions, and then its judge, on photos with lists of true words."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F

from neighbourcap.checking.lexicon import COLOURS, COUNTS, Lexicon
from neighbourcap.checking.word_check import Evidence, WordCheck
from neighbourcap.checksums import add_checksums
from neighbourcap.storage import atomic_files
from neighbourcap.text.keywords import general_keywords

from .scenes import Scene

KEY_SIZE, PATCH_SIZE, HIDDEN, SLOTS = 384, 192, 32, 40
WRITTEN_SHARPNESS, PHOTO_SHARPNESS = (40.0, 15.0), (20.0, 6.0)
PATCH_EPOCHS, PATCH_BATCH, FEWEST_PHOTOS = 8, 64, 3
_LARGE = 100_000  # values, from which a matrix is stored in 8 bits


class Labels(NamedTuple):
    """All that is true of one photo, as rows of the lexicon."""

    true: set[int]
    subject: set[int]
    colours: dict[int, set[str]]


def listed_rows(lexicon: Lexicon, words: Iterable[str]) -> set[int]:
    """A compound counts if all its words are listed."""
    listed = set(words)
    rows = {lexicon.row_of(word) for word in listed} | {lexicon.row_of(word + "s") for word in listed}
    compounds = {row for term, row in lexicon.rows.items() if " " in term and listed.issuperset(term.split())}
    return {row for row in rows if row is not None} | compounds


def said(lexicon: Lexicon, captions: Sequence[str]) -> dict[int, float]:
    """The share of the captions that hold each word, or a narrower one."""
    counts = Counter[int]()
    for text in captions:
        rows = (claim.row for claim in lexicon.claims(text) if claim.row is not None)
        counts.update({broader for row in rows for broader in lexicon.lineage(row)})
    return {row: count / len(captions) for row, count in counts.most_common()}


def dense(ballots: Sequence[dict[int, float]], words: int) -> Tensor:
    table = torch.zeros(len(ballots), words)
    for own, ballot in zip(table, ballots, strict=True):
        own[list(ballot)] = torch.tensor(list(ballot.values()))
    return table


def minimise(parameters: Iterable[Tensor], loss: Callable[[], Tensor], steps: int, decay: float) -> None:
    weights = list(parameters)
    optimiser = torch.optim.LBFGS(weights, max_iter=steps, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimiser.zero_grad()
        (value := loss() + decay * sum(weight.square().sum() for weight in weights if weight.ndim > 1)).backward()
        return value

    optimiser.step(closure)


def new_check(
    lexicon: Lexicon,
    word_vectors: Tensor,
    scenes: Sequence[Scene],
    scene_vectors: Tensor,
    regions: Tensor,
    captions: Sequence[Sequence[str]],
    links: list[int],
) -> WordCheck:
    """With fitted witnesses. `regions` and `captions` are those of photos that the judge won't be fitted on."""
    torch.manual_seed(0)
    kin = [(row, broader) for row in range(len(lexicon)) for broader in list(lexicon.lineage(row))[1:]]
    voters = {"slots": SLOTS, "width": regions.shape[2], "size": min(KEY_SIZE, *scene_vectors.shape, len(regions))}
    check = WordCheck(
        {"words": lexicon.words, "broader": lexicon.broader, "captions": [[*scene.captions] for scene in scenes]}
        | {"width": regions.shape[2], "hidden": HIDDEN, "pairs": len(kin), "patch_size": PATCH_SIZE}
        | {"links": len(links)}
        | {"written": voters | {"scenes": len(scenes), "sharpness": WRITTEN_SHARPNESS}}
        | {"photographed": voters | {"scenes": len(regions), "sharpness": PHOTO_SHARPNESS}}
    )
    check.links = torch.tensor(links)
    attributes, pooled = check.attributes, F.normalize(regions[:, 0].float())
    attributes.vectors, attributes.centre, attributes.kin = (
        F.normalize(word_vectors),
        pooled.mean(0),
        torch.tensor(kin).T,
    )
    attributes.usual = torch.stack(torch.std_mean(pooled @ attributes.vectors.T, dim=0)[::-1])

    photographed = [said(lexicon, own) for own in captions]
    written = [
        (stressed := said(lexicon, scene.captions))
        | {row: 0.0 for row in said(lexicon, [scene.description, *scene.also_true]) if row not in stressed}
        for scene in scenes
    ]
    _fill(check.written, F.normalize(scene_vectors), written, len(lexicon))
    _fill(check.photographed, pooled, photographed, len(lexicon))
    check.traits = _traits(lexicon, written, photographed)
    _fit_patches(check, regions, dense(photographed, len(lexicon)))
    _fit_colours(check, regions, captions)
    return check


def _fill(voters: Any, keys: Tensor, ballots: Sequence[dict[int, float]], empty: int) -> None:
    keys = F.normalize(keys - keys.mean(0))
    voters.axes = torch.linalg.eigh(keys.T @ keys).eigenvectors[:, -voters.axes.shape[1] :].contiguous()
    voters.keys = keys @ voters.axes
    voters.words = torch.tensor([[*own, *[empty] * SLOTS][:SLOTS] for own in ballots])
    voters.stress = torch.tensor([[*own.values(), *[0.0] * SLOTS][:SLOTS] for own in ballots])


def _traits(lexicon: Lexicon, *sources: Sequence[dict[int, float]]) -> Tensor:
    counts = [Counter(row for ballot in ballots for row in ballot) for ballots in sources]
    shares = torch.tensor([[own[row] for own in counts] for row in range(len(lexicon))]).log1p() / 3 - 1
    keywords, heads = general_keywords(), set(lexicon.broader)
    sorts = [
        [term in keywords, term in COLOURS, term in COUNTS, term.endswith("ing") and term not in keywords, row in heads]
        for row, term in enumerate(lexicon.terms)
    ]
    return torch.cat([shares, torch.tensor(sorts).float()], dim=1)


def _fit_patches(check: WordCheck, regions: Tensor, shares: Tensor) -> None:
    """Each word's side of the score comes from its vector, so that words without photos get one too."""
    patches, vectors = check.patches, check.attributes.vectors
    for kind, part in enumerate((regions[:, 0], regions[::4, 1:].flatten(0, 1))):
        patches.spread[kind], patches.mean[kind] = torch.std_mean(part.float(), dim=0)
    meanings = F.normalize(vectors - vectors.mean(0))
    is_named, learned = (shares > 0).float(), ((shares > 0).sum(0) >= FEWEST_PHOTOS).nonzero()[:, 0]
    patches.bias = ((is_named.sum(0) + 1) / (len(regions) + 2)).logit() - 1
    # Both start as the same view of the space that the two towers share.
    axes = torch.linalg.eigh(meanings.T @ meanings).eigenvectors[:, -PATCH_SIZE:].T
    meaning, own = nn.Parameter(axes.clone()), nn.Parameter(torch.zeros(len(learned), PATCH_SIZE))
    patches.whole.weight.data, patches.cell.weight.data = (
        axes / 4,
        torch.zeros_like(axes) + 0.002 * torch.randn_like(axes),
    )
    optimiser = torch.optim.AdamW([meaning, own, *patches.parameters()], lr=1e-3, weight_decay=0.3)
    batches = [rows for _ in range(PATCH_EPOCHS) for rows in torch.randperm(len(regions)).split(PATCH_BATCH)]
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, len(batches))
    meanings_learned, targets = meanings[learned], is_named[:, learned]
    for rows in batches:
        words = meanings_learned @ meaning.T + own
        whole, cells = (F.dropout(part, 0.2) for part in patches.standardised(regions[rows].float()))
        whole, best = patches.whole(whole) @ words.T, (patches.cell(cells) @ words.T).logsumexp(1) - 1
        # The cells must also do without the whole, or they would learn only what it misses.
        odds = torch.stack([whole + best, 1.5 * best]) + patches.bias[learned]
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(odds, targets[rows].expand_as(odds)).mul(len(learned)).backward()
        optimiser.step()
        schedule.step()
    patches.words = (meanings @ meaning.T).index_add(0, learned, own).detach()


def _fit_colours(check: WordCheck, regions: Tensor, captions: Sequence[Sequence[str]]) -> None:
    """From each "red bus" in the captions, and the cells that show the bus."""
    lexicon, patches, pairs = check.lexicon, check.patches, set()
    for photo, text in ((photo, text) for photo, own in enumerate(captions) for text in own):
        claims = lexicon.claims(text)
        for at, claim in enumerate(claims):
            if (owner := lexicon.owner_of_colour(text, claims, at)) is not None:
                pairs.add((photo, owner, COLOURS.index(lexicon.terms[claim.row])))
    photos, things, colours = torch.tensor(sorted(pairs)).T
    with torch.no_grad():
        cells = patches.standardised(regions[photos].float())[1]
        where = (cells @ (patches.words[things] @ patches.cell.weight)[..., None]).softmax(1)
        seen = (where * cells).sum(1)
    meanings = F.normalize(check.attributes.vectors - check.attributes.vectors.mean(0))
    minimise(check.cell_colours.parameters(), lambda: F.cross_entropy(check.cell_colours(seen), colours), 100, 0.05)
    usual, own, odds = nn.Linear(meanings.shape[1], len(COLOURS)), meanings[things], check.cell_colours(seen).detach()
    minimise(usual.parameters(), lambda: F.cross_entropy(odds + usual(own), colours), 60, 5e-4)
    check.usual_colours = usual(meanings).detach()


@torch.no_grad()
def evidence_of(check: WordCheck, regions: Tensor) -> list[Evidence]:
    return [check.evidence(part.float()) for part in regions.split(50)]


def fit_judges(check: WordCheck, regions: Tensor, labels: Sequence[Labels], muted: Sequence[int] = ()) -> None:
    """`muted` numbers signs that the judge must do without, to measure what they add."""
    torch.manual_seed(0)
    found, words = evidence_of(check, regions), len(check.lexicon)
    rows, signs = torch.cat([part.rows for part in found]), torch.cat([part.signs for part in found])
    targets = torch.stack(
        [dense([dict.fromkeys(own[at], 1.0) for own in labels], words).gather(1, rows) for at in (0, 1)], dim=2
    )
    is_heard = torch.ones(signs.shape[2]).index_fill(0, torch.tensor(muted, dtype=torch.long), 0)
    signs, targets = (signs * is_heard).flatten(0, 1), targets.flatten(0, 1)
    for layer in check.judge[::2]:
        layer.reset_parameters()
    minimise(
        check.judge.parameters(), lambda: F.binary_cross_entropy_with_logits(check.judge(signs), targets), 150, 2e-5
    )
    check.judge[0].weight.data *= is_heard

    with torch.no_grad():
        parts = zip(regions.split(50), found, strict=True)
        signs = torch.cat([check.colour_signs(part.float(), own, check.odds(own)[0]) for part, own in parts])
    places = [
        (photo, place, [colour in own.colours[row] for colour in COLOURS])
        for photo, own in enumerate(labels)
        for place, row in enumerate(rows[photo].tolist())
        if row in own.colours
    ]
    photos, things, holds = map(torch.tensor, zip(*places, strict=True))
    signs, judge = signs[photos, things], check.colour_judge
    minimise(judge.parameters(), lambda: F.binary_cross_entropy_with_logits(judge(signs)[..., 0], holds.float()), 50, 0)


def fit_blanks(check: WordCheck, photos: Tensor, blanks: Sequence[Tensor]) -> None:
    """The pooled outputs of real photos, and of each kind of empty picture."""
    kinds = torch.cat([torch.full((len(own),), kind) for kind, own in enumerate([photos, *blanks])])
    pooled = F.normalize(torch.cat([photos, *blanks]).float())
    minimise(check.blanks.parameters(), lambda: F.cross_entropy(check.blanks(pooled), kinds), 200, 2e-6)


def save_check(check: WordCheck, features: list[Any], file: Path) -> None:
    tensors = {}
    for name, tensor in check.state_dict().items():
        if not tensor.is_floating_point():
            tensors[name] = tensor.short() if tensor.max() < 1 << 15 else tensor.int()
        elif tensor.numel() < _LARGE:
            tensors[name] = tensor
        else:
            scales = tensors[f"{name}.scales"] = tensor.abs().amax(1, keepdim=True).clamp_min(1e-12) / 127
            tensors[name] = (tensor / scales).round().char()
    with atomic_files(file.parent) as staging:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, staging / file.name)
        add_checksums(staging, features=json.dumps(features), notes=json.dumps(check.notes, separators=(",", ":")))
