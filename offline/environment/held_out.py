"""The held-out readings of a fit, with the hours around them, so that another version can be scored on them."""

import numpy as np
import pandas as pd

from herdstream.models.environment.model import EnvironmentModel, HerdHours
from herdstream.models.environment.variables import AnimalHours, Wearer
from herdstream.models.kernel import Floats
from herdstream.offline.environment.findings import Finding
from herdstream.offline.environment.hourly import Hourly
from herdstream.offline.jobs.publishing import case_ids
from herdstream.records.storage.registry import Arrays

# Of the latest hours. Readings before those are compared only where the other version was tested on them too.
MAX_VALUES = 8_000_000


def pack(hourly: Hourly, findings: list[Finding]) -> Arrays:
    """The loss is the squared error, weighted so that each variable counts alike."""
    hours, cases, trained = hourly.hours, [], []
    for finding in findings:
        trial, tested = finding.trial, finding.readings()
        said = tested["mean" if finding.refusal else "estimate"]
        variance = tested["reading"].var(ddof=0)
        cases.append(
            tested[["variable", "reading"]].assign(
                case=_cases(finding.variable, hours.iloc[trial.readings.hour]),
                hour=trial.readings.hour,
                loss=(tested["reading"] - said) ** 2,
                weight=1 / (variance * len(tested)) if variance else 0.0,
            )
        )
        read = trial.target.readings.direct().hour
        trained.append(_cases(finding.variable, hours.iloc[read[~trial.hours[read]]]))
    joined, rows = pd.concat(cases), hourly.rows
    row_us = hours["time_us"].to_numpy()[rows.hour]
    latest_us = np.sort(row_us)[-(MAX_VALUES // len(rows.names)) :]
    rows = rows.select(row_us >= latest_us[0])
    return {
        **{name: joined[name].to_numpy() for name in ("case", "loss", "weight", "hour", "reading")},
        "variable": joined["variable"].to_numpy(str),
        "trained": np.concatenate(trained),
        **{f"hours_{name}": hours[name].to_numpy() for name in ("spell", "time_us", "lon", "lat")},
        **{f"rows_{name}": np.asarray(value) for name, value in rows._asdict().items() if name != "is_day"},
    }


def _cases(variable: str, hours: pd.DataFrame) -> np.ndarray:
    return case_ids(f"{variable}\n" + hours["herd_id"], hours["time_us"].to_numpy())


def loss_of(model: EnvironmentModel, held_out: Arrays) -> Floats:
    """NaN for the variables that the model does not estimate, and for hours without its sensors."""
    hours, hour = HerdHours(held_out["hours_spell"], held_out["hours_time_us"]), held_out["rows_hour"]
    rows = AnimalHours(
        tuple(held_out["rows_names"].tolist()),
        held_out["rows_values"],
        list(map(Wearer._make, held_out["rows_wearers"].tolist())),
        held_out["rows_wearer"],
        hour,
        model.place.is_day(hours.time_us, held_out["hours_lon"], held_out["hours_lat"])[hour],
    )
    loss = np.full(len(held_out["case"]), np.nan)
    for variable, signal in model.signals(rows, len(hours.spell), {}).items():
        own = held_out["variable"] == variable
        estimates = model.predictors[variable].calibration.estimates(hours, signal.values)
        loss[own] = (held_out["reading"][own] - estimates[held_out["hour"][own]]) ** 2
    return loss
