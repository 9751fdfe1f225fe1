"""The everyday English word for a thing, and the other words that a caption may use for it."""

from collections.abc import Sequence
from functools import cache

from .keywords import general_keywords


def terms(listed: str) -> frozenset[str]:
    """Of a list with spaces between the terms, and underscores within them."""
    return frozenset(term.replace("_", " ") for term in listed.split())


_SOFT_TOYS = terms("stuffed_animal teddy_bear teddy plush plushie plush_toy stuffed_toy soft_toy puppet")
_FIGURES = terms("figurine figure action_figure statue statuette sculpture ornament bobblehead piggy_bank garden_gnome")
LIKENESSES = _SOFT_TOYS | _FIGURES | terms("toy doll rubber_duck cat_toy chew_toy")
PAIRED = terms("shoe boot sandal slipper skate glove mitten sock ski glasses sunglasses goggles scissors headphones")
_ALIKE = (
    LIKENESSES,
    terms("cup mug travel_mug beer_stein tumbler"),
    terms("teapot tea_pot tea_set kettle tea_kettle coffee_pot pitcher jug pot"),
    terms("vase urn jar flowerpot planter pot"),
    terms("bowl dish ramekin"),
    terms("shoe boot sandal slipper"),
    terms("bag backpack purse suitcase luggage briefcase"),
    terms("glasses sunglasses goggles eyeglasses"),
    terms("sofa couch loveseat"),
    terms("chair armchair"),
    terms("bicycle bike mountain_bike"),
    terms("motorcycle motorbike bike scooter moped"),
    terms("car truck van jeep vehicle"),
    terms("boat ship sailboat yacht"),
    terms("airplane plane jet"),
    terms("house building cabin home"),
    terms("laptop computer"),
    terms("phone cell_phone cellphone smartphone"),
    terms("television tv"),
    terms("bird parrot parakeet budgie cockatiel canary"),
    terms("fish goldfish"),
    terms("turtle tortoise"),
)
_EVERYDAY = {"pup": "dog", "doggy": "dog", "kitty": "cat", "tabby": "cat", "bunny": "rabbit"}
_ANIMALS = terms("""
    dog cat rabbit hamster guinea_pig gerbil chinchilla ferret rat horse donkey cow sheep goat pig llama alpaca
    chicken duck goose bird parrot parakeet budgie cockatiel canary fish goldfish turtle tortoise lizard snake
""")
_PEOPLE = terms("""
    person people man men woman women child children kid boy girl baby toddler lady guy adult teenager someone somebody
    family couple crowd group friend hand
""")
_LONGEST_TERM = 3  # in words


@cache
def _known() -> dict[str, str]:
    own = {term: term for group in (*_ALIKE, _ANIMALS, PAIRED) for term in group}
    return own | {term: keyword.kind for term, keyword in general_keywords().items()} | _EVERYDAY


def singular(term: str) -> str | None:
    """The known term of which `term` is the plural."""
    forms = (term[:-1], term.removesuffix("es"), term.removesuffix("ies") + "y") if term.endswith("s") else ()
    return None if term in _known() else next((form for form in forms if form in _known()), None)


def is_thing(term: str) -> bool:
    """Whether it is a known word for one thing or several, and not for a place, a person or an activity."""
    term = singular(term) or term
    return general_keywords()[term].is_thing if term in general_keywords() else term in _known()


def is_known(term: str) -> bool:
    return (singular(term) or term) in _known()


def kind_of(words: Sequence[str]) -> str:
    """Of lower-case words that end in a noun: "dog" for "small beagles", but "hot dog" for itself."""
    for start in range(max(0, len(words) - _LONGEST_TERM), len(words)):
        if is_known(term := " ".join(words[start:])):
            return _known()[singular(term) or term]
    return words[-1]


def alike(kind: str) -> frozenset[str]:
    """The kinds that a caption may take this one for."""
    groups = [*_ALIKE, *([LIKENESSES | {kind}] if kind.startswith(("toy ", "stuffed ")) else ())]
    found = [kind_of(term.split()) for group in groups if kind in group for term in group]
    return frozenset([kind, *found, *([kind_of(kind.split()[1:])] if kind.startswith("toy ") else ())])


def same_kind(one: str | None, other: str | None) -> bool:
    return bool(one and other and kind_of(one.lower().split()) == kind_of(other.lower().split()))


def is_living(kind: str | None) -> bool:
    """Whether it is a kind of pet or farm animal."""
    return kind is not None and kind_of(kind.lower().split()) in _ANIMALS


def is_person(kind: str) -> bool:
    is_role = kind in general_keywords() and not is_thing(kind) and kind.endswith(("er", "ist", "man"))
    return kind in _PEOPLE or is_role
