"""What is assumed of a species where the site file says nothing."""

import msgspec


class Traits(msgspec.Struct, frozen=True, omit_defaults=True):
    # A fix that needs more than this is flagged. The default allows for a bird with the wind behind it.
    max_speed_m_s: float = 70.0
    solitary: bool = False


# Common names, and Latin ones, where a genus stands for all its species. Top speeds are rounded well up,
# since a flag costs a fix.
_KNOWN = (
    (Traits(12), "elephant", "loxodonta, elephas"),
    (Traits(13), "cattle, cow", "bos"),
    (Traits(16), "sheep, goat, pig, wild boar", "ovis, capra, sus"),
    (Traits(18), "buffalo, african buffalo, bison", "syncerus, bubalus, bison"),
    (Traits(20), "giraffe, wolf, baboon", "giraffa, canis lupus, papio"),
    (Traits(25), "horse, zebra, donkey, wildebeest, lion", "equus, connochaetes, panthera leo"),
    (Traits(25), "deer, red deer, elk, reindeer, caribou", "cervus, odocoileus, rangifer"),
    (Traits(25, solitary=True), "leopard, tiger, jaguar", "panthera pardus, panthera tigris, panthera onca"),
    (
        Traits(25, solitary=True),
        "puma, cougar, lynx, bear, moose, black rhino",
        "puma, lynx, ursus, alces, diceros",
    ),
)
_COMMON = {name: traits for traits, names, _ in _KNOWN for name in names.split(", ")}
_LATIN = {name: traits for traits, _, names in _KNOWN for name in names.split(", ")}


def plain_species(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def usual_traits(species: str | None) -> Traits:
    name = plain_species(species or "")
    genus, *rest = name.split(" ")
    return _COMMON.get(name) or _LATIN.get(" ".join([genus, *rest[:1]])) or _LATIN.get(genus) or Traits()
