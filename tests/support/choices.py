"""Strata whose chosen option follows a conditional logit."""

import numpy as np


def chosen_first(values, coefficients, rng):
    chosen = (values @ coefficients + rng.gumbel(size=values.shape[:2])).argmax(axis=1)
    order = (chosen[:, None] + np.arange(values.shape[1])) % values.shape[1]
    return np.take_along_axis(values, order[:, :, None], axis=1)


def choices(coefficients, strata=400, seed=0):
    rng = np.random.default_rng(seed)
    return chosen_first(rng.normal(size=(strata, 6, len(coefficients))), np.array(coefficients), rng)
