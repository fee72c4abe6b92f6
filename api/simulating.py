"""Writing simulated tables."""

from pathlib import Path
from typing import Any, Literal

from herdstream.arguments import Folder
from herdstream.streams.progress import OnProgress, no_progress


def simulate(
    out: Folder,
    *,
    format: Literal["parquet", "csv"] = "parquet",
    on_progress: OnProgress = no_progress,
    **scenario: Any,
) -> list[Path]:
    """Write a simulated farm's tables and their truth. The settings are those of docs/simulator.md."""
    from herdstream.offline.simulator import Scenario, write_simulation

    return write_simulation(
        Scenario(**scenario), Path(out), format, lambda share: on_progress("Simulating", share)
    )
