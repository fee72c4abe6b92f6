"""The paper's Table 1, the accuracy of the partition and of its bands, the stream's changes, and speed.

python benchmarks/correlation_partition.py [table1] [partition] [bands] [stream] [speed] [--runs N] [--seed N]
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

import herdstream
from herdstream.models.correlation.indices import compute_indices, fit_models
from herdstream.models.correlation.partition import partition_greedily, partition_optimally
from herdstream.models.correlation.rolling import RollingCorrelation
from herdstream.models.correlation.sums import compute_track_terms, sum_terms
from herdstream.offline.correlation.analysis import analyse
from herdstream.offline.correlation.settings import Settings

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.correlated_herd import INDICES, Herd, on_plane
from support.regimes import (
    BASELINE,
    SCENARIO_1,
    SCENARIO_2,
    Regime,
    as_fixes,
    is_right,
    simulate_regimes,
    terms_of,
)

TABLE_RUNS = 10_000
UNCHANGING = [Regime(350, rho=1.0)]


def table1(rng, runs):
    """Bias and coverage under CC. The paper always takes 10,000 runs."""
    print("| Animals | Steps | Missing | Diffusion: bias, coverage | Drift | Total |\n" + "|---" * 6 + "|")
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
            bias, coverage = estimate.mean(axis=0) - truth, ((low <= truth) & (truth <= high)).mean(axis=0)
            cells = " | ".join(f"{bias[index]:z.4f}, {100 * coverage[index]:.1f}" for index in (1, 0, 2))
            print(f"| {animals} | {steps} | {missing:.0%} | {cells} |")


def partition(rng, runs):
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
    print("| Case | Runs | Optimal: right | Mean cuts | Greedy: right | Mean cuts |\n" + "|---" * 6 + "|")
    for name, (regimes, options) in cases.items():
        count, edit, scores = runs if options else 5 * runs, options.pop("edit", lambda _: None), []
        for _ in range(count):
            positions = simulate_regimes(rng, regimes, **options)
            edit(positions)
            terms = terms_of(positions)
            terms = terms[terms[:, 0] > 0]
            found = partition_optimally(terms), partition_greedily(terms, np.arange(len(terms) + 1))
            scores.append([(is_right(each.cuts, regimes), len(each.cuts)) for each in found])
        cells = " | ".join(f"{right:.1%} | {cuts:.2f}" for right, cuts in np.mean(scores, axis=0))
        print(f"| {name} | {count} | {cells} |")


def bands(rng, runs):
    """From fixes to segments. The truth is that of the real movement, at the step that was chosen."""
    cases = {
        "Independent steps": {},
        "Persistence 0.5": {"persistence": 0.5},
        "Persistence 0.8": {"persistence": 0.8},
        "GPS error of half a step": {"error": 0.7},
        "Student's pace": {"tail_freedom": 5},
        "Unsynchronised, 10% lost": {"phases": 5},
    }
    print("| Case | Default: drift / diffusion / total | corrMove's bands |\n" + "|---" * 3 + "|")
    for name, options in cases.items():
        phases, covered = options.pop("phases", 1), {"optimal": [], "greedy": []}
        regime = Regime(200 * phases, (0.8 / phases, 0.8 / phases), 2 / phases, 0.6 / phases)
        pace = 5 / 3 if "tail_freedom" in options else 1.0
        truth = Regime(1, (0.8, 0.8), 2 * pace, 0.6 * pace).indices
        for _ in range(runs):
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
        print(f"| {name} | {' | '.join(cells)} |")


def stream(rng, runs):
    def follow(positions):
        rolling = RollingCorrelation()
        return [
            rolling.update(60 * row, 60.0 * row, 60, each, on_plane) for row, each in enumerate(positions)
        ]

    changes = {
        "Drift begins": (Regime(1), BASELINE),
        "Drift ends": (BASELINE, Regime(1)),
        "Drift turns a right angle": (BASELINE, BASELINE._replace(velocity=(-2.0, 2.0))),
        "Diffusion from 0 to 0.7": (Regime(1), Regime(1, rho=1.4)),
        "Diffusion from 0 to 0.25": (Regime(1), Regime(1, rho=0.5)),
    }
    print("| Change | Marked | Median delay, steps | Bands that hold the new total |\n" + "|---" * 4 + "|")
    for name, (before, after) in changes.items():
        delays, held = [], []
        for _ in range(runs // 4):
            rows = follow(simulate_regimes(rng, [before._replace(steps=70), after._replace(steps=60)]))[71:]
            delays += [step for step, row in enumerate(rows, 1) if row.regime_since_s is not None][:1]
            held += [
                row.step_s == 60 and row.total_low <= after.indices[2] <= row.total_high for row in rows[9:]
            ]
        print(f"| {name} | {len(delays) / (runs // 4):.0%} | {np.median(delays):.0f} | {np.mean(held):.0%} |")
    for options in (
        {},
        {"animals": 2},
        {"shared_persistence": 0.6, "own_persistence": 0.6},
        {"error_m": 5.0},
    ):
        herd, rolling = Herd(0.2, 0.3, **{"animals": 10} | options), RollingCorrelation()
        rows = [herd.update(rolling, mark) for mark in herd.simulate(25 * runs, rng.integers(2**32))]
        print(
            f"Rows marked with no change, {options}: "
            f"{np.mean([row.regime_since_s is not None for row in rows if row]):.1%}"
        )


def speed(rng, runs):
    def timed(job, *arguments):
        started_s = time.process_time()
        job(*arguments)
        return time.process_time() - started_s

    def from_positions(positions):
        partition_optimally(terms_of(positions))

    small = simulate_regimes(rng, SCENARIO_1)
    herdstream.correlate(as_fixes(small))
    cases = {
        "350 steps, scenario 1": SCENARIO_1,
        "100,000 steps, no change": [Regime(100_000)],
        "100,100 steps, scenario 1 repeated": SCENARIO_1 * 286,
        "100,000 steps, a faint trend": [Regime(1000, sigma=2 + block / 1000) for block in range(100)],
    }
    print(
        "| 10 animals, CPU seconds | Partition | All of `correlate`, from a data frame |\n" + "|---" * 3 + "|"
    )
    for name, regimes in cases.items():
        positions = simulate_regimes(rng, regimes)
        whole_s = timed(herdstream.correlate, as_fixes(positions))
        print(f"| {name} | {timed(from_positions, positions):.3f} | {whole_s:.2f} |")


def main():
    parts = {part.__name__: part for part in (table1, partition, bands, stream, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2018)
    given = parser.parse_args()
    for name in given.parts or parts:
        if name not in parts:
            parser.error(f"there is no part {name!r}")
        print(f"\n{name}")
        parts[name](np.random.default_rng(given.seed), given.runs)


if __name__ == "__main__":
    main()
