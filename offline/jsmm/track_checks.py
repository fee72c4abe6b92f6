"""Tracks simulated from a fitted kernel, against the real ones."""

from typing import Any

import numpy as np
from numpy.random import Generator

from herdstream.models.jsmm.landscapes import CellTable
from herdstream.models.jsmm.redistribution import Moves
from herdstream.models.kernel import Floats
from herdstream.offline.jobs.report import Report
from herdstream.offline.jsmm.checks import add_checks
from herdstream.offline.jsmm.habitats import Habitats
from herdstream.offline.jsmm.study import Fit

REPLICATES, MOST_STEPS, STEPS_TO_A_PIECE = 100, 600, 20
MOST_CELL_VISITS = 4_000_000


def add_track_checks(report: Report, fit: Fit, habitats: Habitats, moves: Moves) -> dict[str, Any]:
    rng, land = np.random.default_rng([fit.seed, 2]), habitats.landscape
    most = min(MOST_STEPS, MOST_CELL_VISITS // len(land.xy)) if isinstance(land, CellTable) else MOST_STEPS
    real = _pieces(moves, most, rng)
    steps = len(real.species)

    def simulated(thetas: list[Floats]) -> list[Moves]:
        copies = Moves._make(np.concatenate([each] * len(thetas)) for each in real)
        made = habitats.kernel.simulate(np.concatenate([each[real.species] for each in thetas]), copies, rng)
        return [Moves(*parts) for parts in zip(*(np.split(each, len(thetas)) for each in made), strict=True)]

    draws = list(fit.posterior.pooled(REPLICATES).each_draw())
    report.section("Whether the model fits")
    which = "the" if steps == len(moves.species) else f"a sample of {steps:,} of the"
    checks = add_checks(
        report,
        _of_steps(real, habitats),
        [_of_steps(each, habitats) for each in simulated([theta for theta, _ in draws])],
        f"For each of {len(draws)} draws, {which} real steps were simulated anew from where their tracks start.",
    )
    if len(np.unique(real.species)) < 5:
        return {"checks": checks}
    anew = simulated([fit.hierarchy.draw_species(now, rng) for _, now in draws])
    trait_checks = add_checks(
        report,
        _of_species(real, fit),
        [_of_species(each, fit) for each in anew],
        "To test the trait model, the species themselves were then drawn anew from their traits.",
        "trait_checks",
    )
    return {"checks": checks, "trait_checks": trait_checks}


def _pieces(moves: Moves, most: int, rng: Generator) -> Moves:
    """Stretches of tracks, with each species taking its turn."""
    rows = np.arange(len(moves.species))
    if len(rows) <= most:
        return moves
    size = int(np.clip(most // len(np.unique(moves.species)), 2, STEPS_TO_A_PIECE))
    starts = (rows - np.maximum.accumulate(np.where(moves.continues, 0, rows))) % size == 0
    piece, species = starts.cumsum() - 1, moves.species[starts]
    order = np.lexsort([rng.random(len(species)), species])
    turn = np.arange(len(order)) - np.searchsorted(species[order], species[order])
    order = order[np.argsort(turn, kind="stable")]
    chosen = order[np.bincount(piece)[order].cumsum() <= most]
    return moves._replace(continues=~starts).take(np.flatnonzero(np.isin(piece, chosen)))


def _of_steps(moves: Moves, habitats: Habitats) -> dict[str, float]:
    length, unit = moves.length * habitats.kernel.cell_size, habitats.unit
    found: dict[str, Any] = {
        f"step, {share}th percentile ({unit})": np.percentile(length, share) for share in (25, 50, 95)
    }
    if not habitats.landscape.is_uniform:
        found["share of stays"] = np.mean(length == 0)
    if len(habitats.names) > 1:
        found |= {
            f"share in {name}": np.mean(moves.habitat == each) for each, name in enumerate(habitats.names)
        }
    east, north = (moves.end - moves.start).T
    turns = np.diff(np.arctan2(north, east))[moves.continues[1:] & (length[1:] * length[:-1] > 0)]
    found["mean cosine of turns"] = np.cos(turns).mean() if len(turns) else np.nan
    return {name: float(value) for name, value in found.items()}


def _of_species(moves: Moves, fit: Fit) -> dict[str, float]:
    """Of the logarithm of each species' mean step. A bend shows a trait whose effect is not a straight line."""
    present, own = np.unique(moves.species, return_inverse=True)
    log_step = np.log(np.bincount(own, moves.length) / np.bincount(own) + 0.5)
    found = {"spread of species' steps": float(log_step.std())}
    for trait, values in zip(fit.assemblage.design.traits, fit.assemblage.values[present].T, strict=True):
        if not trait.levels and len(set(values)) > 3:
            bend, slope, _ = np.polyfit((values - values.mean()) / values.std(), log_step, 2)
            found |= {f"slope with {trait.label}": slope, f"bend with {trait.label}": bend}
    return found
