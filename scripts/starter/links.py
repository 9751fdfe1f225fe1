"""Which links between words the training captions have, for `Usage`."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from neighbourcap.checking.lexicon import Lexicon
from neighbourcap.checking.usage import ANY, ANYHOW, keys_of, nouns_and_links

FEWEST_USES, FEWEST_SUBJECTS, FEWEST_OBJECTS = 3, 12, 30
# Of all that joins two nouns, a way must be this common. Dogs are now and then "on a tree", and mostly beside one.
LEAST_SHARE, FEWEST_FOR_A_SHARE = 0.12, 6


def usual_links(lexicon: Lexicon, coco_captions: Iterable[str], written: Iterable[str]) -> list[int]:
    """People's captions have slips, so a link must recur in them. Once is enough in the written ones."""
    uses, pair_of, is_written = Counter[int](), dict[int, int](), set[int]()
    subjects, objects = defaultdict[int, set[int]](set), defaultdict[int, set[int]](set)
    for texts, weight in ((coco_captions, 1), (written, FEWEST_USES)):
        for link in (link for text in texts for link in nouns_and_links(lexicon, text)[1]):
            link, opening = link._replace(subjects=link.subjects[:1]), link.words.split()[0]
            keys = list(keys_of(lexicon, link))
            uses.update(dict.fromkeys(keys, weight))
            is_written.update(keys[:1] if texts is written else ())
            if link.object is None or link.subjects[0] == ANY:
                continue
            pairs = list(keys_of(lexicon, link._replace(words=ANYHOW)))
            uses.update(dict.fromkeys(pairs, weight))
            pair_of.update(zip(keys, pairs, strict=True))
            if opening not in ("with", "of"):  # those need their own subject
                subjects[link.key(ANY)].add(link.subjects[0])
            if opening.endswith("ing"):  # a person may hold anything
                for key in keys_of(lexicon, link._replace(object=ANY)):
                    objects[key].add(link.object)
    pairs = set(pair_of.values())
    usual = {key for key, count in uses.items() if count >= (FEWEST_FOR_A_SHARE if key in pairs else FEWEST_USES)}
    usual -= {key for key, pair in pair_of.items() if uses[key] < LEAST_SHARE * uses[pair]} - is_written
    usual |= {key for key, own in subjects.items() if len(own) >= FEWEST_SUBJECTS}
    return sorted(usual | {key for key, own in objects.items() if len(own) >= FEWEST_OBJECTS})
