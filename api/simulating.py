"""Writing simulated tables."""

from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

from herdstream.arguments import Folder
from herdstream.records.errors import InputError
from herdstream.streams.progress import OnProgress, no_progress


def simulate(
    out: Folder,
    *,
    format: Literal["parquet", "csv"] = "parquet",
    on_progress: OnProgress = no_progress,
    **scenario: Any,
) -> list[Path]:
    """Write a simulated farm's tables and their truth. The settings are those of docs/simulator.md.

    With `setting="dairy"` or `"reserve"`, problems are injected and a site file is written too.
    """
    from herdstream.offline.problems import Simulation, Trial, write_trial
    from herdstream.offline.simulator import Scenario, write_simulation

    def report(share_done: float) -> None:
        on_progress("Simulating", share_done)

    has_setting = "setting" in scenario
    if has_setting and "hours" in scenario and "days" not in scenario:
        scenario["days"] = scenario.pop("hours") / 24
    known = [field.name for field in fields(Trial if has_setting else Scenario)]
    if unknown := [name for name in scenario if name not in known]:
        raise InputError(
            f"{unknown[0]} does not apply {'with' if has_setting else 'without'} a setting (dairy or reserve):"
            f" choose from {', '.join(known)}"
        )
    if has_setting:
        return write_trial(Simulation(Trial(**scenario)), Path(out), format, report)
    return write_simulation(Scenario(**scenario), Path(out), format, report)
