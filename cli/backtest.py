"""The command that tries alert settings on the past."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from herdstream.backtesting import backtest
from herdstream.cli.console import progress_bars
from herdstream.cli.options import DATA, Data, Json

if TYPE_CHECKING:
    import pandas as pd

CHANGES = ("comes", "goes", "stays")
LISTED = 40


def command(
    site: Annotated[Path | None, Option(help="A changed site file, to set against the one in force.")] = None,
    data: Data = DATA,
    stored: Annotated[
        bool, Option("--stored", help="Compare with the alerts that were really raised, as without --site.")
    ] = False,
    herd: Annotated[list[str] | None, Option(help="Only this herd. It can be repeated.")] = None,
    start: Annotated[str | None, Option(metavar="TIME", help="Only alerts raised from this time on.")] = None,
    end: Annotated[str | None, Option(metavar="TIME", help="Only alerts raised before this time.")] = None,
    as_json: Json = False,
) -> None:
    """Run the alert rules over the archive, and show which alerts would come or go."""
    with progress_bars(transient=True) as on_progress:
        alerts = backtest(
            data, site=site, stored=stored, herd=herd, start=start, end=end, on_progress=on_progress
        )
    summary = _summary(alerts)
    if as_json:
        print(
            json.dumps(summary | {"alerts": json.loads(alerts.to_json(orient="records", date_format="iso"))})
        )
    else:
        print(_described(alerts, summary))


def _summary(alerts: "pd.DataFrame") -> dict[str, Any]:
    def counts(rows: "pd.DataFrame") -> dict[str, int]:
        return {change: int((rows["change"] == change).sum()) for change in CHANGES}

    return counts(alerts) | {
        "incidents": {side: alerts[f"incident_{side}"].nunique() for side in ("before", "after")},
        "rules": {rule: counts(rows) for rule, rows in alerts.groupby("rule")},
    }


def _described(alerts: "pd.DataFrame", summary: dict[str, Any]) -> str:
    if alerts.empty:
        return "There are no alerts, before or after."
    lines = [f"{'Rule':<18}{'Come':>7}{'Go':>7}{'Stay':>7}"]
    for rule, counts in (*summary["rules"].items(), ("All", summary)):
        lines.append(f"{rule:<18}" + "".join(f"{counts[change]:>7,}" for change in CHANGES))
    lines += ["", "Incidents: {before:,} before, {after:,} after.".format(**summary["incidents"])]
    if len(changed := alerts[alerts["change"] != "stays"]):
        lines.append("")
    for row in changed.head(LISTED).to_dict("records"):
        text = "".join(each if each.isprintable() else " " for each in f"{row['herd_id']}: {row['message']}")
        lines.append(f"{row['change']:<6}{row['opened']:%Y-%m-%d %H:%M}Z  {text}")
    if len(changed) > LISTED:
        lines.append(f"… and {len(changed) - LISTED:,} more, which --json lists.")
    return "\n".join(lines)
