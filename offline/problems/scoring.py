"""Alerts against the truth: which problems were found, how soon, and which incidents had no cause."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from herdstream.offline.problems.catalogue import PROBLEMS
from herdstream.records.errors import InputError
from herdstream.streams.incidents.alert import alerts_of
from herdstream.streams.incidents.grouping import group

# An alert that finds a problem says that it began no later than this after its end: one fix at the slowest rate.
_LATEST_OPENING = pd.Timedelta(hours=4)
# A figure over the past day stays odd for a day.
_AFTERMATH = pd.Timedelta(hours=24)
_HOUR = pd.Timedelta(hours=1)


@dataclass(frozen=True)
class Score:
    """Scores of several trials can be added."""

    # The truth's rows, with `found`, `delay_h`, the `rules` that found it, and two counts of further incidents:
    # `repeats` that found it again, and `consequences` in other families.
    cases: pd.DataFrame
    # The incidents that no problem explains: problem (the family), herd_id, animal_id, opened, raised, rules.
    false_incidents: pd.DataFrame
    animal_weeks: float

    def __add__(self, other: "Score") -> "Score":
        return Score(
            pd.concat([self.cases, other.cases], ignore_index=True),
            pd.concat([self.false_incidents, other.false_incidents], ignore_index=True),
            self.animal_weeks + other.animal_weeks,
        )

    @property
    def false_per_100_animal_weeks(self) -> float:
        return 100 * len(self.false_incidents) / self.animal_weeks

    @property
    def by_problem(self) -> pd.DataFrame:
        table = self.cases.groupby("problem").agg(
            cases=("found", "size"),
            found=("found", "sum"),
            recall=("found", "mean"),
            median_delay_h=("delay_h", "median"),
            max_delay_h=("delay_h", "max"),
            repeats=("repeats", "sum"),
            consequences=("consequences", "sum"),
        )
        return table.loc[[name for name in PROBLEMS if name in table.index]]

    @property
    def false_by_family(self) -> pd.DataFrame:
        table = self.false_incidents.groupby("problem").size().to_frame("false")
        return table.assign(per_100_animal_weeks=100 * table["false"] / self.animal_weeks)

    def __str__(self) -> str:
        tables = [
            table.round(2).to_string() for table in (self.by_problem, self.false_by_family) if len(table)
        ]
        total = (
            f"{len(self.false_incidents):,} false incidents in {self.animal_weeks:,.0f} animal-weeks:"
            f" {self.false_per_100_animal_weeks:.2f} per 100"
        )
        return "\n\n".join([*tables, total])


def score(alerts: pd.DataFrame, truth: pd.DataFrame, animal_weeks: float) -> Score:
    """Score rows of the `alerts` table, or incidents. Without a column `raised`, `opened` stands for it."""
    if not animal_weeks > 0:
        raise InputError(f"animal_weeks must be above 0, not {animal_weeks!r}")
    alerts = _with_incidents(alerts)
    truth = truth.assign(**{name: _times(truth[name]) for name in ("start", "end", "since", "until")})
    explained = np.zeros(len(alerts), bool)
    delays_h, found_by, repeats, consequences = [], [], [], []
    for case in truth.to_dict("records"):
        problem = PROBLEMS[case["problem"]]
        about = alerts["raised"] >= case["since"]
        if pd.notna(case["herd_id"]):
            about &= alerts["herd_id"] == case["herd_id"]
        if pd.notna(case["animal_id"]):
            about &= alerts["animal_id"].isin(pd.Series([case["animal_id"], case.get("partner_id")]).dropna())
        in_time = alerts["opened"] <= case["until"] + _LATEST_OPENING
        finders = alerts[about & in_time & alerts["problem"].isin(problem.found_by)]
        lingering = (alerts["problem"] == "health") & (alerts["opened"] <= case["until"] + _AFTERMATH)
        caused = about & (in_time | lingering) & alerts["problem"].isin(problem.found_by + problem.causes)
        explained |= caused.to_numpy(bool)
        delays_h.append(max((finders["raised"].min() - case["start"]) / _HOUR, 0) if len(finders) else np.nan)
        repeats.append(max(finders["incident"].nunique() - 1, 0))
        found_by.append(_names(finders["rule"]))
        consequences.append(alerts["incident"][caused].nunique() - finders["incident"].nunique())

    # An incident is false if the alert that opened it is, whatever befalls the animal afterwards.
    rules = alerts.groupby("incident")["rule"].agg(_names)
    false = alerts[~explained & ~alerts["incident"].duplicated()]
    false = false[["problem", "herd_id", "animal_id", "opened", "raised"]].assign(
        rules=false["incident"].map(rules)
    )
    cases = truth.assign(
        found=~np.isnan(delays_h),
        delay_h=delays_h,
        rules=found_by,
        repeats=np.array(repeats, int),
        consequences=np.array(consequences, int),
    )
    return Score(cases, false.sort_values("raised", ignore_index=True), animal_weeks)


def _names(rules: pd.Series) -> str:
    return " ".join(dict.fromkeys(rules))


def _times(column: pd.Series) -> pd.Series:
    return pd.to_datetime(column, utc=True, format="ISO8601").dt.as_unit("us")


def _with_incidents(alerts: pd.DataFrame) -> pd.DataFrame:
    """Number the incidents, as the service would group these alerts."""
    alerts = alerts.rename(columns={} if "closed" in alerts else {"resolved": "closed"})
    if len(alerts) and (missing := {"problem", "herd_id", "animal_id", "opened"} - set(alerts.columns)):
        raise InputError(f"the alerts lack these columns: {', '.join(sorted(missing))}")
    if "alert_id" in alerts:  # An alert is written again when it closes.
        alerts = alerts.drop_duplicates("alert_id", keep="last")
    texts, times = ["rule", "problem", "herd_id", "animal_id", "severity"], ["opened", "raised", "closed"]
    alerts = alerts.reindex(columns=[*texts, *times, "lon", "lat"]).astype(dict.fromkeys(texts, object))
    alerts = alerts.assign(**{name: _times(alerts[name]) for name in times})
    alerts["rule"] = alerts["rule"].where(alerts["rule"].notna(), alerts["problem"])
    alerts["raised"] = alerts["raised"].fillna(alerts["opened"])
    alerts["closed"] = alerts["closed"].mask(alerts["closed"] < alerts["raised"], alerts["raised"])
    alerts = alerts.sort_values("raised", kind="stable", ignore_index=True)
    places = alerts.index.map("{:012}".format)
    table = pa.Table.from_pandas(alerts.drop(columns=texts).assign(alert_id=places), preserve_index=False)
    for name in texts:
        table = table.append_column(name, pa.array(alerts[name], pa.string(), from_pandas=True))
    incident = np.zeros(len(alerts), np.int64)
    for each in group(alerts_of(table)):
        members = [int(alert.alert_id) for alert in each.alerts]
        incident[members] = min(members)
    return alerts.assign(incident=incident)
