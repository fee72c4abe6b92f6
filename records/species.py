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


# Animals that feed on the move for much of each day, and so never stay on one spot for long.
_GRAZERS = frozenset(
    """cattle cow heifer bull steer calf holstein friesian angus hereford jersey yak zebu sheep ewe lamb goat horse
    pony donkey camel llama alpaca elephant buffalo bison giraffe zebra wildebeest deer elk reindeer caribou moose
    rhino rhinoceros antelope gazelle impala eland kudu oryx sable hartebeest pronghorn ibex chamois""".split()  # noqa: SIM905
)
_GRAZING_GENERA = frozenset(
    """bos ovis capra equus camelus lama vicugna loxodonta elephas syncerus bubalus bison giraffa connochaetes
    cervus odocoileus rangifer alces capreolus dama diceros ceratotherium rhinoceros gazella procapra aepyceros
    taurotragus tragelaphus oryx hippotragus alcelaphus antilocapra saiga rupicapra ovibos""".split()  # noqa: SIM905
)
_CATTLE = frozenset(
    ("cattle", "cow", "heifer", "holstein", "friesian", "angus", "hereford", "jersey", "zebu")
)


def _noun_and_genus(species: str) -> tuple[str, str]:
    """The last word names the animal, since a cattle egret is no cow."""
    words = plain_species(species).split(" ")
    return words[-1] if words[-1] in _GRAZERS else words[-1].removesuffix("s"), words[0]


def is_grazer(species: str) -> bool:
    noun, genus = _noun_and_genus(species)
    return noun in _GRAZERS or genus in _GRAZING_GENERA


def is_cattle(species: str) -> bool:
    noun, genus = _noun_and_genus(species)
    return noun in _CATTLE or genus in ("bos", "bubalus")
