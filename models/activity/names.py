"""What the names of activities say: grazing, rest, rumination, and the posture in which an animal ruminates."""

import re

import numpy as np

from herdstream.models.kernel import Ints

GRAZING_WORDS = ("graz", "forag", "feed", "eat", "brows")
RESTING_WORDS = ("rest", "lying", "stand", "idle", "rumin", "sleep")

_CUD = re.compile(r"(?<![a-z])(chewing[ _](the[ _])?cud|cud[ _-]chewing|cudding|cud)(?![a-z])", re.IGNORECASE)
_NOT_RUMINATING = re.compile(r"(?<![a-z])(not|non|no|without)[ _-]*rumin[a-z]*", re.IGNORECASE)
_FILLERS = ("while", "whilst", "and", "with", "idle", "idling", "only", "down", "still")


def is_rumination(name: str) -> bool:
    return "rumin" in name.casefold()


def class_name(label: str) -> str:
    """A label as a class, whose name holds `rumin` if and only if the animal ruminates."""
    name = _CUD.sub("ruminating", " ".join(label.split()))
    if _NOT_RUMINATING.search(name):
        return _NOT_RUMINATING.sub("", name).strip(" _-,;/()") or "other"
    return name


def _posture(name: str) -> str:
    words = re.findall(r"[^\W_]+", name.casefold())
    words = [word for word in words if "rumin" not in word and word not in _FILLERS]
    return " ".join([word for word in words if not word.startswith("rest")] or words)


def pair_by_posture(classes: tuple[str, ...]) -> Ints:
    """[posture, (not ruminating, ruminating)]: indices into `classes`. A class with no partner is there twice.

    `lying_ruminating` goes with `lying` or `lying idle`. Plain `ruminating` goes with the resting class, if
    there is only one.
    """
    pairs = {code: [code, code] for code, name in enumerate(classes) if not is_rumination(name)}
    for code, name in enumerate(classes):
        if is_rumination(name):
            posture = _posture(name)
            partners = [
                other
                for other, (_, partner) in pairs.items()
                if partner == other
                and not is_rumination(classes[other])
                and (
                    _posture(classes[other]) == posture
                    if posture
                    else classes[other].casefold().startswith(RESTING_WORDS)
                )
            ]
            if len(partners) == 1:
                pairs[partners[0]][1] = code
            else:
                pairs[code] = [code, code]
    if len(pairs) < 2:  # The first stage would have nothing to decide.
        return np.repeat(np.arange(len(classes)), 2).reshape(-1, 2)
    return np.array(sorted(pairs.values()))
