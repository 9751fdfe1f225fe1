"""Weighs the witnesses' evidence into a chance for each word. scripts/make_starter.py fits it."""

import json
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from ..checksums import check_tensors
from ..photos.feature_spec import FeatureSpec
from ..storage import naming_damage
from .lexicon import COLOURS, Lexicon
from .sight import BLANKS, Language, Sight
from .usage import Usage
from .witnesses import Attributes, Patches, Voters, log_of

STORED = Path(__file__).with_name("check.safetensors")
SIGNS = {"attributes": 4, "patches": 3, "written": 5, "photographed": 5, "traits": 7}  # how many each witness gives
NO_CHECK = "The check of words reads the starter's features: SigLIP2's pooled output and a grid of 4 x 4 regions."
_SHORTLIST = 400  # the other words are too unlikely to be worth weighing
_SHARE, _STANDS_OUT_FROM = 2, 0.4  # which sign is a word's share of the photo, and a large one
_BLANK_FROM = 0.7
_PHOTOS_AT_ONCE = 16


class Evidence(NamedTuple):
    rows: Tensor  # (photos, shortlist), in the lexicon
    signs: Tensor  # (photos, shortlist, signs)
    cells: Tensor  # (photos, cells, words)
    scenes: Tensor  # (photos, voters): the nearest written scenes


class WordCheck(nn.Module):
    """`notes` hold the words, the written scenes' captions and the sizes of the parts."""

    traits: Tensor  # (words, traits): how common each word is, and of what sort
    usual_colours: Tensor  # (words, colours), as logits
    links: Tensor  # see `Usage`
    trust_in_shares = 0.95

    def __init__(self, notes: Mapping[str, Any]) -> None:
        super().__init__()
        self.notes, self.lexicon = notes, Lexicon(notes["words"], notes["broader"])
        self.captions: Sequence[Sequence[str]] = notes["captions"]
        words, width, hidden = len(self.lexicon), notes["width"], notes["hidden"]
        self.attributes = Attributes(words, width, notes["pairs"])
        self.patches = Patches(words, width, notes["patch_size"])
        self.written, self.photographed = (Voters(**notes[name]) for name in ("written", "photographed"))
        self.register_buffer("traits", torch.zeros(words, SIGNS["traits"]))
        # Its outputs are the log-odds that the word is true, and that it names the photo's subject.
        self.judge = nn.Sequential(nn.Linear(sum(SIGNS.values()), hidden), nn.Tanh(), nn.Linear(hidden, 2))
        self.cell_colours, self.colour_judge = nn.Linear(width, len(COLOURS)), nn.Linear(4, 1)
        self.register_buffer("usual_colours", torch.zeros(words, len(COLOURS)))
        self.register_buffer("links", torch.zeros(notes["links"], dtype=torch.long))
        self.blanks = nn.Linear(width, 1 + len(BLANKS))

    @cached_property
    def language(self) -> Language:
        # The first two traits grow with the number of scenes that have the word.
        rarity = 1 - (self.traits[:, :2].amax(1) + 1) / (self.traits[:, :2].max() + 1)
        return Language(self.lexicon, Usage(self.lexicon, self.links.tolist()), rarity.tolist())

    def evidence(self, regions: Tensor) -> Evidence:
        pooled, words = regions[:, 0], len(self.lexicon)
        directions = F.normalize(F.normalize(pooled) - self.attributes.centre)
        written, scenes = self.written(directions, words)
        photographed = self.photographed(directions, words)[0]
        attributes, (whole, cells) = self.attributes(pooled), self.patches(regions)
        best_cell = cells.amax(1)
        patches = [whole / 3, best_cell / 3, log_of((whole + best_cell + self.patches.bias).sigmoid())]
        promise = attributes[1] + attributes[3] / 4 + written[2] + photographed[2] + patches[2]
        promise[:, [self.lexicon.rows[colour] for colour in COLOURS]] = torch.inf
        rows = promise.topk(min(_SHORTLIST, words)).indices
        signs = torch.stack([sign.gather(1, rows) for sign in (*attributes, *patches, *written, *photographed)], dim=2)
        return Evidence(rows, torch.cat([signs, self.traits[rows]], dim=2), cells, scenes)

    def colour_signs(self, regions: Tensor, found: Evidence, odds: Tensor) -> Tensor:
        """(photos, shortlist, colours, signs), from each word's `odds` (photos, words) and the cells that show it."""
        where = found.cells.gather(2, found.rows[:, None].expand(-1, found.cells.shape[1], -1)).softmax(1)
        seen = where.mT @ self.cell_colours(self.patches.standardised(regions)[1])
        anywhere = odds[:, None, [self.lexicon.rows[colour] for colour in COLOURS]].expand_as(seen)
        as_usual = (seen + self.usual_colours[found.rows]).log_softmax(2)
        return torch.stack([seen.log_softmax(2), as_usual, as_usual.exp(), anywhere], dim=3)

    def odds(self, found: Evidence) -> tuple[Tensor, Tensor]:
        """(photos, words) each: that a word is true, and that it names the subject."""
        judged = self.judge(found.signs)
        lowest = judged.new_full((len(judged), len(self.lexicon)), -6.0)
        # The judge saw few photos of one rare thing, and so doubts a word that stands out among all the others.
        share = (self.trust_in_shares * found.signs[..., _SHARE, None]).clamp(1e-3, 1)
        judged = torch.where(
            share >= _STANDS_OUT_FROM, judged.maximum((share * share.new_tensor([1, 0.9])).logit()), judged
        )
        true, subject = (lowest.scatter(1, found.rows, part) for part in judged.unbind(2))
        # What is surely a heron is at least as surely a bird.
        narrow, broad = self.attributes.kin
        return true.scatter_reduce(1, broad.expand(len(true), -1), true[:, narrow], "amax"), subject

    @torch.no_grad()
    def look(self, regions: Tensor) -> list[Sight]:
        """`regions` are (photos, regions, width), with the pooled output first."""
        sights = []
        with torch.autocast("cpu", enabled=False):
            for part in regions.detach().to("cpu", torch.float32).split(_PHOTOS_AT_ONCE):
                true, subject = self.odds(found := self.evidence(part))
                colours = self.colour_judge(self.colour_signs(part, found, true))[..., 0].sigmoid()
                kinds = self.blanks(F.normalize(part[:, 0])).softmax(1)  # a real photo, and then each of `BLANKS`
                for at, blank in enumerate(((1 + kinds[:, 1:].argmax(1)) * (1 - kinds[:, 0] >= _BLANK_FROM)).tolist()):
                    nearest = [self.captions[scene] for scene in found.scenes[at].tolist()]
                    chances = true[at].sigmoid().numpy(), subject[at].sigmoid().numpy(), colours[at].numpy()
                    shortlist = {row: place for place, row in enumerate(found.rows[at].tolist())}
                    cells = found.cells[at].numpy()
                    sights.append(Sight(self.language, *chances, shortlist, nearest, (None, *BLANKS)[blank], cells))
        return sights


def has_check(spec: FeatureSpec) -> bool:
    """Whether the check that comes with the package was made for these features."""
    return spec.pooled and [spec.backbone_id, spec.grid] == json.loads(_header()["features"])


def check_fingerprint() -> str:
    return _header()["checksum"]


@cache
def _header() -> dict[str, str]:
    with naming_damage(str(STORED)), safe_open(STORED, "pt") as file:
        return file.metadata()


@cache
def stored_check() -> WordCheck:
    """A large matrix is stored as bytes, with a scale for each row."""
    notes, tensors = json.loads(check_tensors(STORED)["notes"]), load_file(STORED)
    for name in [name for name in tensors if name.endswith(".scales")]:
        tensors[name.removesuffix(".scales")] = tensors[name.removesuffix(".scales")] * tensors.pop(name)
    with torch.random.fork_rng([]):  # making its layers mustn't shift a training run's random numbers
        check = WordCheck(notes)
    check.load_state_dict(tensors)
    return check.eval()
