"""A likelihood that the user supplies, checked, as a study."""

from dataclasses import replace

import numpy as np

from herdstream.models.jsmm.likelihood import Likelihood, Unusable
from herdstream.offline.jsmm.study import Study
from herdstream.records.errors import InputError


def own_study(likelihood: Likelihood) -> Study:
    likelihood = replace(
        likelihood,
        species=list(map(str, likelihood.species)),
        parameters=list(map(str, likelihood.parameters)),
    )
    for kind, names in (
        ("species", likelihood.species),
        ("parameters", [*likelihood.parameters, *likelihood.shared]),
    ):
        if not 0 < len(set(names)) == len(names):
            raise InputError(f"the likelihood's {kind} must be one or more distinct names")
    for group in likelihood.leaps:
        if not 0 < len(set(group) & set(likelihood.parameters)) == len(group):
            raise InputError(
                f"each of the likelihood's leaps must list some of its parameters, not {group!r}"
            )
    mean, sd = likelihood.shared_prior
    if not (np.isfinite(mean + sd) & (sd > 0)).all():
        raise InputError(
            "each shared parameter needs the mean and a positive standard deviation of its prior"
        )
    try:
        start = np.broadcast_to(np.asarray(likelihood.start, float), likelihood.shape).copy()
    except ValueError:
        raise InputError(
            f"the likelihood's start must be one row of parameters, or of shape {likelihood.shape}"
        ) from None
    # A function cannot be hashed, but its values tell one set of data from another.
    try:
        fingerprint = likelihood.at(start, mean).tobytes().hex()
    except Unusable as error:
        raise InputError(str(error)) from None
    refusal = "a model of your own likelihood cannot follow fixes"
    return Study(likelihood, "your own likelihood", fingerprint, refusal=refusal)
