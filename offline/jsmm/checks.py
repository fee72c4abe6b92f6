"""Posterior predictive checks: whether data simulated from the fit look like the real ones."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from herdstream.offline.jobs.report import COLOURS, Report, as_label
from herdstream.offline.jsmm.plots import panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Statistics = Mapping[str, float]
EXTREME = 0.025


def check_table(observed: Statistics, replicates: Sequence[Statistics]) -> pd.DataFrame:
    """`p_value` is the share of replicates above the observed value, with ties counting half."""
    rows = []
    for name, value in observed.items():
        simulated = _known(replicates, name)
        if np.isfinite(value) and len(simulated):
            above = np.mean(np.where(np.isclose(simulated, value), 0.5, simulated > value))
            rows.append(
                (name, value, simulated.mean(), *np.quantile(simulated, [EXTREME, 1 - EXTREME]), above)
            )
    table = pd.DataFrame(rows, columns=["statistic", "observed", "simulated", "low", "high", "p_value"])
    return table.assign(fits=table["p_value"].between(EXTREME, 1 - EXTREME))


def _known(replicates: Sequence[Statistics], name: str) -> Any:
    values = np.array([each[name] for each in replicates], float)
    return values[np.isfinite(values)]


def add_checks(
    report: Report, observed: Statistics, replicates: Sequence[Statistics], caption: str, name: str = "checks"
) -> dict[str, Any]:
    """A figure and a table. It returns the table by statistic, for the summary."""
    table = check_table(observed, replicates)

    def draw(figure: "Figure") -> None:
        for axes, row in zip(panels(figure, len(table), 4), table.to_dict("records"), strict=True):
            axes.hist(_known(replicates, row["statistic"]), bins=20, color="0.75")
            axes.axvline(row["observed"], color=COLOURS[0 if row["fits"] else 1], linewidth=2)
            axes.set_title(f"{as_label(row['statistic'])}\np = {row['p_value']:.2f}", fontsize=8)
            axes.set_yticks([])
            axes.spines["left"].set_visible(False)

    misfits = ", ".join(table["statistic"][~table["fits"]])
    verdict = f"The model does not reproduce: {misfits}. By chance alone, up to one check in twenty fails."
    report.text(f"{caption} {verdict if misfits else 'All agree.'}")
    if len(table):
        size_in = (9, 1.9 * -(-len(table) // 4))
        report.figure(
            name, draw, "Simulated values in grey, and the observed one as a line.", size_in=size_in
        )
    report.table(name, table, "p_value is the share of simulations above the observed value.")
    return {str(key): row for key, row in table.set_index("statistic").to_dict("index").items()}
