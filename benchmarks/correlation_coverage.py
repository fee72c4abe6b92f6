"""How often the rolling correlation's 95% intervals cover the truth, and what an update costs.

The truth is the index of the real movement, without GPS error or interpolation, at the step reported.
"""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from herdstream.models.correlation.rolling import RollingCorrelation
from support.correlated_herd import Herd, measure_coverage


class Case(NamedTuple):
    herd: Herd
    length: int = 1  # A multiple of --marks: longer steps need a longer track for the same precision.
    track_steps: int | None = None


def persistent(autocorrelation, **changes):
    return replace(TYPICAL, shared_persistence=autocorrelation, own_persistence=autocorrelation, **changes)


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


def measure_update_us(herd):
    marks = list(herd.simulate(2000, seed=0))
    best_s = float("inf")
    for _ in range(3):
        rolling = RollingCorrelation()
        start_s = time.process_time()
        for mark in marks:
            herd.update(rolling, mark)
        best_s = min(best_s, time.process_time() - start_s)
    return 1e6 * best_s / len(marks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--marks", type=int, default=80_000, help="length of each case's track")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="run the cases whose name holds this")
    options = parser.parse_args()

    print("| Case | Step, s | True model | Chosen model | ± | Right model | Step changes per 1,000 marks |")
    print("|---|---|---|---|---|---|---|")
    for number, (name, case) in enumerate(CASES.items()):
        if options.only not in name:
            continue
        marks = case.length * options.marks
        result = measure_coverage(case.herd, marks, [options.seed, number], case.track_steps)
        true_model, chosen_model = (
            " / ".join(f"{100 * share:.1f}" for share in shares) for shares in result[:2]
        )
        print(
            f"| {name} | {result.step_s} | {true_model} | {chosen_model} | {100 * result.error:.1f} "
            f"| {result.right_model:.0%} | {1000 * result.switches / marks:.1f} |",
            flush=True,
        )
    if not options.only:
        for phases, fixes in ((1, "synchronised"), (8, "interpolated")):
            cost_us = measure_update_us(replace(TYPICAL, animals=100, phases=phases))
            print(f"\nAn update of 100 animals, {fixes}: {cost_us:.0f} µs of CPU")


if __name__ == "__main__":
    main()
