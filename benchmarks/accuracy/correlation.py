"""Movement correlation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.harness import SEED, row, sized, table
from herdstream.models.correlation.indices import compute_indices, fit_models
from herdstream.models.correlation.partition import partition_greedily, partition_optimally
from herdstream.models.correlation.rolling import RollingCorrelation
from herdstream.offline.correlation.analysis import analyse
from herdstream.offline.correlation.settings import Settings
from support.correlated_herd import INDICES, Herd, measure_coverage, on_plane
from support.regimes import (
    BASELINE,
    SCENARIO_1,
    SCENARIO_2,
    Regime,
    as_fixes,
    compute_track_terms,
    is_right,
    simulate_regimes,
    sum_terms,
    terms_of,
)

RUNS, TABLE_RUNS, MARKS = sized((200, 10_000, 80_000), smoke=(4, 10, 200))
UNCHANGING = [Regime(350, rho=1.0)]


class Case(NamedTuple):
    herd: Herd
    length: int = 1  # A multiple of MARKS: longer steps need a longer track for the same precision.
    track_steps: int | None = None


def persistent(autocorrelation, **others):
    return replace(TYPICAL, shared_persistence=autocorrelation, own_persistence=autocorrelation, **others)


TYPICAL = Herd(drift=0.2, diffusion=0.3)
CASES = {
    "CC 0.2, 0.3": Case(TYPICAL),
    "CC 0.05, 0.1": Case(Herd(0.05, 0.1)),
    "CC 0.5, 0.1": Case(Herd(0.5, 0.1)),
    "CC 0.1, 0.7": Case(Herd(0.1, 0.7)),
    "CC 0.02, 0.3": Case(Herd(0.02, 0.3)),
    "CU 0.2, 0": Case(Herd(0.2, 0.0)),
    "UC 0, 0.3": Case(Herd(0.0, 0.3)),
    "UC 0, 0.02": Case(Herd(0.0, 0.02)),
    "UU 0, 0": Case(Herd(0.0, 0.0)),
    "Persistence 0.2": Case(persistent(0.2)),
    "Persistence 0.5": Case(persistent(0.5), length=3),
    "Persistence 0.9": Case(persistent(0.9), length=3),
    "Persistence 0.5, herd mean only": Case(replace(TYPICAL, shared_persistence=0.5), length=2),
    "GPS error 2 m": Case(replace(TYPICAL, error_m=2.0)),
    "GPS error 5 m": Case(replace(TYPICAL, error_m=5.0), length=2),
    "Unsynchronised 10-minute fixes": Case(replace(TYPICAL, interval_s=600, step_m=50.0, phases=8)),
    "Cohesion, 10 m steps": Case(replace(TYPICAL, cohesion=0.5)),
    "Cohesion, 400 m steps": Case(replace(TYPICAL, interval_s=14400, step_m=400.0, cohesion=0.7)),
    "Bouts of rest, UC 0, 0.3": Case(Herd(0.0, 0.3, resting_pace=0.2)),
    "16 animals": Case(replace(TYPICAL, animals=16)),
    "5 animals": Case(replace(TYPICAL, animals=5)),
    "2 animals": Case(replace(TYPICAL, animals=2)),
    "First 10 steps": Case(TYPICAL, track_steps=10),
    "First 25 steps": Case(TYPICAL, track_steps=25),
    "First 19 steps, persistence 0.6": Case(persistent(0.6), track_steps=19),
    "First 19 steps, persistence 0.6, herd mean only": Case(
        replace(TYPICAL, shared_persistence=0.6), track_steps=19
    ),
    "First hour, 16 animals, persistence 0.5": Case(persistent(0.5, animals=16), track_steps=59),
}


def generator():
    return np.random.default_rng(2018 + SEED)


def coverage(folder):
    """The percentage of the stream's 95% intervals that hold the truth, for drift / diffusion / total. The
    truth is the index of the real movement, without GPS error or interpolation, at the step reported.
    """
    table("Case", "Step, s", "True model", "Chosen model", "±", "Right model", "Step changes per 1,000 marks")
    for number, (name, case) in enumerate(CASES.items()):
        marks = case.length * MARKS
        found = measure_coverage(case.herd, marks, [1 + SEED, number], case.track_steps)
        models = (" / ".join(f"{100 * share:.1f}" for share in shares) for shares in found[:2])
        switches = f"{1000 * found.switches / marks:.1f}"
        row(name, found.step_s, *models, f"{100 * found.error:.1f}", f"{found.right_model:.0%}", switches)


def table1(folder):
    """The paper's Table 1: bias and coverage under CC with corrMove's bands, in 10,000 runs a row."""
    rng = generator()
    table("Animals", "Steps", "Missing", "Diffusion: bias, coverage", "Drift", "Total")
    truth = BASELINE.indices
    for animals, steps in ((2, 50), (5, 100), (10, 200)):
        for missing in (0.0, 0.25):
            found = []
            tracks = (
                simulate_regimes(rng, [BASELINE._replace(steps=steps)], animals) for _ in range(TABLE_RUNS)
            )
            for positions in tracks:
                rows = np.sort(rng.permutation(steps + 1)[round(missing * (steps + 1)) :])
                fit = fit_models(sum_terms(compute_track_terms(rows, positions[rows])))["CC"]
                found.append(compute_indices(fit, 1.0))
            estimate, low, high = np.transpose(found, (2, 0, 1))
            bias, covered = estimate.mean(axis=0) - truth, ((low <= truth) & (truth <= high)).mean(axis=0)
            cells = (f"{bias[index]:z.4f}, {100 * covered[index]:.1f}" for index in (1, 0, 2))
            row(animals, steps, f"{missing:.0%}", *cells)


def partition(folder):
    """350 steps of 10 animals unless stated. Right means as many cuts as changes, each within 3 steps."""
    rng = generator()

    def wild_fix(positions):
        positions[100, 0] += 1000

    def joining(positions):
        positions[:170, 3:] = np.nan

    def lost_fixes(positions):
        positions[rng.random(positions.shape[:2]) < 0.25] = np.nan

    cases = {
        "Scenario 1": (SCENARIO_1, {}),
        "Scenario 1, 5 animals": (SCENARIO_1, {"animals": 5}),
        "Scenario 1, 25 animals": (SCENARIO_1, {"animals": 25}),
        "Scenario 1, a wild fix": (SCENARIO_1, {"edit": wild_fix}),
        "Scenario 1, persistence 0.5": (SCENARIO_1, {"persistence": 0.5}),
        "Scenario 1, Student's pace": (SCENARIO_1, {"tail_freedom": 3}),
        "Scenario 2": (SCENARIO_2, {}),
        "Scenario 2, persistence 0.5": (SCENARIO_2, {"persistence": 0.5}),
        "No change, UU": ([Regime(350)], {}),
        "No change, CC": ([BASELINE._replace(steps=350)], {}),
        "No change, persistence 0.8": (UNCHANGING, {"persistence": 0.8}),
        "No change, persistence 0.95": (UNCHANGING, {"persistence": 0.95}),
        "No change, GPS error of two steps": (UNCHANGING, {"error": 3.0}),
        "No change, Student's pace": (UNCHANGING, {"tail_freedom": 3}),
        "No change, bouts of rest": (UNCHANGING, {"rest": 0.2}),
        "No change, a wild fix": (UNCHANGING, {"edit": wild_fix}),
        "No change, 25% of fixes lost": (UNCHANGING, {"edit": lost_fixes}),
        "No change, 3 animals become 20": (UNCHANGING, {"animals": 20, "edit": joining}),
    }
    table("Case", "Runs", "Optimal: right", "Mean cuts", "Greedy: right", "Mean cuts")
    for name, (regimes, options) in cases.items():
        count, edit, scores = RUNS if options else 5 * RUNS, options.pop("edit", lambda _: None), []
        for _ in range(count):
            positions = simulate_regimes(rng, regimes, **options)
            edit(positions)
            terms = terms_of(positions)
            terms = terms[terms[:, 0] > 0]
            found = partition_optimally(terms), partition_greedily(terms, np.arange(len(terms) + 1))
            scores.append([(is_right(each.cuts, regimes), len(each.cuts)) for each in found])
        means = np.mean(scores, axis=0)
        row(name, count, *(text for right, cuts in means for text in (f"{right:.1%}", f"{cuts:.2f}")))


def bands(folder):
    """The percentage of steps whose segment's band holds the index of the real movement, in 200 unchanging
    steps.
    """
    rng = generator()
    cases = {
        "Independent steps": {},
        "Persistence 0.5": {"persistence": 0.5},
        "Persistence 0.8": {"persistence": 0.8},
        "GPS error of half a step": {"error": 0.7},
        "Student's pace": {"tail_freedom": 5},
        "Unsynchronised, 10% lost": {"phases": 5},
    }
    table("Case", "Default: drift / diffusion / total", "corrMove's bands")
    for name, options in cases.items():
        phases, covered = options.pop("phases", 1), {"optimal": [], "greedy": []}
        regime = Regime(200 * phases, (0.8 / phases, 0.8 / phases), 2 / phases, 0.6 / phases)
        pace = 5 / 3 if "tail_freedom" in options else 1.0
        truth = Regime(1, (0.8, 0.8), 2 * pace, 0.6 * pace).indices
        for _ in range(RUNS):
            positions = simulate_regimes(rng, [regime], **options)
            fixes = as_fixes(positions, rng, phases=phases, loss=0.1 * (phases > 1)).assign(
                lon=np.nan, solitary=False
            )
            for method in covered if phases == 1 else ["optimal"]:
                segments = analyse("herd", fixes, Settings(method=method), 0, lambda _: None).segments
                low, high = (
                    segments[[index + end for index in INDICES]].to_numpy() for end in ("_low", "_high")
                )
                covered[method].append(np.average((low <= truth) & (truth <= high), 0, segments["steps"]))
        cells = (
            " / ".join(f"{100 * share:.0f}" for share in np.mean(each, 0)) if each else ""
            for each in covered.values()
        )
        row(name, *cells)


def changes(folder):
    """How the stream marks changes of regime among ten animals, with bands from the tenth step on."""
    rng = generator()

    def follow(positions):
        rolling = RollingCorrelation()
        return [rolling.update(60 * at, 60.0 * at, 60, each, on_plane) for at, each in enumerate(positions)]

    cases = {
        "Drift begins": (Regime(1), BASELINE),
        "Drift ends": (BASELINE, Regime(1)),
        "Drift turns a right angle": (BASELINE, BASELINE._replace(velocity=(-2.0, 2.0))),
        "Diffusion from 0 to 0.7": (Regime(1), Regime(1, rho=1.4)),
        "Diffusion from 0 to 0.25": (Regime(1), Regime(1, rho=0.5)),
    }
    table("Change", "Marked", "Median delay, steps", "Bands that hold the new total")
    for name, (before, after) in cases.items():
        delays, held = [], []
        for _ in range(RUNS // 4):
            rows = follow(simulate_regimes(rng, [before._replace(steps=70), after._replace(steps=60)]))[71:]
            delays += [step for step, each in enumerate(rows, 1) if each.regime_since_s is not None][:1]
            held += [
                each.step_s == 60 and each.total_low <= after.indices[2] <= each.total_high
                for each in rows[9:]
            ]
        row(name, f"{len(delays) / (RUNS // 4):.0%}", np.median(delays), f"{np.mean(held):.0%}")
    table("No change, with", "Rows marked")
    for options in (
        {},
        {"animals": 2},
        {"shared_persistence": 0.6, "own_persistence": 0.6},
        {"error_m": 5.0},
    ):
        herd, rolling = Herd(0.2, 0.3, **{"animals": 10} | options), RollingCorrelation()
        rows = [herd.update(rolling, mark) for mark in herd.simulate(25 * RUNS, rng.integers(2**32))]
        marked = np.mean([each.regime_since_s is not None for each in rows if each])
        row(", ".join(f"{key} {value}" for key, value in options.items()) or "the defaults", f"{marked:.1%}")


PARTS = (coverage, changes, table1, partition, bands)
