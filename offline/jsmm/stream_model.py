"""The model that the stream runs: draws of each species' kernel, widened as far as its real steps call for.

Animals rest and then travel, so their steps vary more than one α allows, and the kernel's 95% area would hold
far fewer than 95% of them. Here log α varies from step to step, normally, in a way that keeps the mean step.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp, ndtri

from herdstream.models.jsmm.redistribution import Kernel, Moves
from herdstream.models.kernel import Floats, Ints
from herdstream.models.steps.paths import StepRule
from herdstream.offline.jsmm.habitats import Habitats
from herdstream.offline.jsmm.study import Fit
from herdstream.offline.jsmm.tracks import Tracked
from herdstream.records.storage.registry import Arrays
from herdstream.streams.live.jsmm import BASES, HECTARE_M2, JointFollower, Recipe

DRAWS, SAMPLED_STEPS, LEAST_SAMPLED_STEPS = 128, 4000, 20
# A species with fewer steps than this takes the spread of all together.
OWN_SPREAD_STEPS = 50
SPREADS = np.linspace(0, 2, 21)
SHIFTS = np.linspace(-10, 5, 151)


class StreamModel(NamedTuple):
    follower: JointFollower
    # The standard deviation of log α between steps, by fitted species.
    spreads: dict[str, float]
    held_out: Arrays


def stream_model(
    fit: Fit, tracked: Tracked, rule: StepRule, habitats: Habitats, rows: Ints, moves: Moves
) -> StreamModel:
    """`moves` are the tracked steps at `rows`."""
    kernel, fitted = habitats.kernel, fit.posterior.pooled(DRAWS).theta
    predicted = fit.predicted[np.linspace(0, len(fit.predicted) - 1, len(fitted)).astype(int)]
    theta = np.concatenate([fitted, predicted], axis=1).swapaxes(0, 1)
    steps = np.bincount(moves.species, minlength=len(theta))
    own = {each: np.flatnonzero(moves.species == each) for each in np.flatnonzero(steps)}
    most = max(SAMPLED_STEPS // len(own), LEAST_SAMPLED_STEPS)

    support = np.zeros((len(theta), len(SPREADS)))
    for species, these in own.items():
        evenly = these[:: -(-len(these) // max(most, 4 * OWN_SPREAD_STEPS))]
        support[species] = _support(kernel, theta[species].mean(axis=0), moves.take(evenly))
    spreads = SPREADS[
        np.where(steps >= OWN_SPREAD_STEPS, support.argmax(axis=1), support.sum(axis=0).argmax())
    ]
    normal = np.random.default_rng(fit.seed).permutation(ndtri((np.arange(len(fitted)) + 0.5) / len(fitted)))
    widened = theta.copy()
    widened[:, :, 0] += spreads[:, None] * normal - spreads[:, None] ** 2 / 2

    newest = {
        each: np.sort(these[np.argsort(-tracked.end_us[rows[these]], kind="stable")[:most]])
        for each, these in own.items()
    }
    loss = [
        _left_out_loss(kernel, theta[each], widened[each], moves.take(these))
        for each, these in newest.items()
    ]
    cases = rows[np.concatenate(list(newest.values()))]
    held_out = {
        "case": tracked.case[cases],
        "loss": np.concatenate(loss),
        "trained": np.delete(tracked.case, cases),
        "species": np.array(tracked.names)[tracked.species[cases]],
        "start": tracked.start[cases],
        "end": tracked.end[cases],
        "planar": np.array(tracked.planar),
        "every_us": np.array(rule.every_us),
    }
    names = (*fit.species, *fit.assemblage.untracked)
    bases = tuple(BASES.index("tracks" if each else "traits") for each in steps[:-1])
    follower = JointFollower(
        Recipe(rule, habitats.plane.crs, kernel.cell_size, names, bases), kernel, widened
    )
    return StreamModel(follower, dict(zip(fit.species, spreads.round(1).tolist(), strict=False)), held_out)


def _support(kernel: Kernel, theta: Floats, moves: Moves) -> Floats:
    """The log-likelihood of each of SPREADS."""
    shifted = np.tile(theta, (len(SHIFTS), 1))
    shifted[:, 0] += SHIFTS
    log_chances = np.minimum(kernel.log_chances(shifted, moves), 0)
    sd = np.maximum(SPREADS, 1e-3)[:, None]
    log_weights = log_softmax(-(((SHIFTS + sd**2 / 2) / sd) ** 2) / 2, axis=1)
    return np.array([logsumexp(log_chances + each, axis=1).sum() for each in log_weights])


def _left_out_loss(kernel: Kernel, theta: Floats, widened: Floats, moves: Moves) -> Floats:
    """Each step's surprise had it been left out of the fit, by truncated importance sampling."""
    in_fit, in_stream = np.split(kernel.log_chances(np.concatenate([theta, widened]), moves), 2, axis=1)
    log_weights = np.minimum(-in_fit, logsumexp(-in_fit, axis=1, keepdims=True) - np.log(len(theta)) / 2)
    log_chance = logsumexp(log_weights + in_stream, axis=1) - logsumexp(log_weights, axis=1)
    return np.asarray(np.log(kernel.landscape.cell_width**2 / HECTARE_M2) - log_chance)
