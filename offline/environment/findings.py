"""One variable's fit: its held-out scores, its final model, and whether that may drive the stream."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from herdstream.models.environment.fitting import Behaviour, Candidate, Target
from herdstream.models.environment.model import Predictor
from herdstream.models.environment.scoring import Trial, animal_of_rows, held_out_hours, partition, r_squared
from herdstream.models.kernel import Bools, Floats
from herdstream.offline.environment.hourly import Hourly
from herdstream.offline.environment.targets import last_readings

MIN_READINGS = 6
# Chance alone often gives a little.
MIN_R2 = 0.05


class Unfit(Exception):
    """A variable that no model can be tested on. Others in the same job still are."""


@dataclass
class Finding:
    variable: str
    hourly: Hourly
    trial: Trial
    in_turn: bool
    final: Candidate
    predictor: Predictor | None

    @classmethod
    def of(
        cls,
        variable: str,
        hourly: Hourly,
        target: Target,
        behaviour: Behaviour,
        from_us: int | None,
        seed: int,
    ) -> "Finding":
        held_out = _held_out(target, from_us)
        trial = Trial(hourly.rows, target, held_out, seed)
        if not trial.settings:
            raise Unfit(
                "no hourly variable varies in the training period. That takes acceleration, several fixes an "
                "hour, or two animals"
            )
        return cls(variable, hourly, trial, len(held_out) > 1, *trial.final(behaviour))

    @property
    def r2(self) -> float:
        return self.trial.r2(self.trial.chosen.by_hour)

    @property
    def refusal(self) -> str | None:
        if math.isnan(self.r2):
            return "its held-out readings do not vary"
        if self.r2 <= MIN_R2:
            reason = (
                f"it is no better than the mean (held-out R² {self.r2:z.2f}, and over {MIN_R2} is needed)"
            )
            return (
                reason
                + (". Most held-out readings lie outside the range that it learnt; a longer record may help")
                * self._is_out_of_range()
            )
        if self.predictor is None or not self.final.uses_behaviour:
            return "over the whole period it is no better than the mean"
        return None

    def _is_out_of_range(self) -> bool:
        tested, learnt = self.trial.readings.value, self.trial.target.readings_in(~self.trial.hours).value
        return len(learnt) > 0 and bool(np.mean((tested < learnt.min()) | (tested > learnt.max())) > 0.5)

    def readings(self) -> pd.DataFrame:
        """The held-out readings, beside what was said of each without it."""
        trial, hours = self.trial, self.hourly.hours
        hour, last = trial.readings.hour, last_readings(trial.target, pd.factorize(hours["herd_id"])[0])
        extra = {"reading": trial.readings.value, "mean": trial.mean[hour], "last_reading": last[hour]}
        return self._estimates(hour).assign(**extra)

    def hours(self) -> pd.DataFrame:
        """Every hour, with the value interpolated from all readings, and an estimate if it was held out."""
        target = self.trial.target
        reading = np.full(len(target.block), np.nan)
        reading[target.readings.direct().hour] = target.readings.direct().value
        interpolated = target.taught_by(np.ones(len(reading), bool))
        return self._estimates(np.arange(len(reading))).assign(reading=reading, interpolated=interpolated)

    def _estimates(self, hour: np.ndarray) -> pd.DataFrame:
        hours, estimate, half_width = (
            self.hourly.hours.iloc[hour],
            self.trial.chosen.by_hour[hour],
            self.trial.half_width[hour],
        )
        return pd.DataFrame(
            {"variable": self.variable, "herd_id": hours["herd_id"].to_numpy()}
            | {"time": pd.to_datetime(hours["time_us"].to_numpy(), unit="us", utc=True)}
            | {"estimate": estimate, "low": estimate - half_width, "high": estimate + half_width}
        )

    def models(self) -> pd.DataFrame:
        """Each method on each set of sensors, with its setting in the last training period."""
        values = self.trial.row_values()
        return pd.DataFrame(
            {"variable": self.variable, "method": method, "sensors": "+".join(sensors)}
            | {"r2": self.trial.r2(found.by_hour), "r2_animal_hours": r_squared(values, found.by_row)}
            | {
                name: value or None
                for name, value in list(self.trial.settings[method, sensors]._asdict().items())[2:]
            }
            for (method, sensors), found in self.trial.kinds.items()
        )

    def partition(self, method: str) -> dict[str, float]:
        kinds = self.trial.kinds.items()
        return partition(
            {
                kind[1]: np.nan_to_num(self.trial.r2(found.by_hour))
                for kind, found in kinds
                if kind[0] == method
            }
        )

    def animals(self) -> pd.DataFrame:
        """The pooled model against each animal's own, on the same held-out hours."""
        (ids, animal), values = animal_of_rows(self.hourly.rows), self.trial.row_values()
        values = np.where(np.isnan(self.trial.alone), np.nan, values)
        rows = [
            (
                self.variable,
                *ids[code],
                int(own.sum()),
                *(r_squared(values[own], each[own]) for each in (self.trial.chosen.by_row, self.trial.alone)),
            )
            for code in np.unique(animal[~np.isnan(values)])
            for own in [(animal == code) & ~np.isnan(values)]
        ]
        return pd.DataFrame(
            rows, columns=["variable", "herd_id", "animal_id", "hours", "r2_pooled", "r2_alone"]
        )

    def summary(self) -> dict[str, Any]:
        tested, setting, animals = self.readings(), self.final.setting, self.animals()
        rmse = {
            name: _rmse(tested["reading"] - tested[name]) for name in ("estimate", "mean", "last_reading")
        }
        return {
            "r2": self.r2,
            "r2_animal_hours": r_squared(self.trial.row_values(), self.trial.chosen.by_row),
            "r2_pooled": animals["r2_pooled"].mean(),
            "r2_alone": animals["r2_alone"].mean(),
            "skill": 1 - (rmse["estimate"] / rmse["mean"]) ** 2 if rmse["mean"] else math.nan,
            "rmse": rmse["estimate"],
            "rmse_mean": rmse["mean"],
            "rmse_last_reading": rmse["last_reading"],
            "coverage": tested["reading"].between(tested["low"], tested["high"]).mean(),
            "readings": len(self.trial.target.readings.hour),
            "held_out_readings": len(tested),
            "held_out": "in turn" if self.in_turn else "later",
            "method": setting.method,
            "sensors": setting.sensors,
            "partition": self.partition(setting.method),
            "refusal": self.refusal,
        }


def _rmse(errors: "pd.Series[float] | Floats") -> float:
    return float(np.sqrt(pd.Series(errors).pow(2).mean()))


def _held_out(target: Target, from_us: int | None) -> list[Bools]:
    direct = target.readings.direct()
    if len(direct.hour) < MIN_READINGS:
        raise Unfit(
            f"{len(direct.hour)} of its readings meet an hour of a herd's behaviour, and {MIN_READINGS} are needed"
        )
    if not np.ptp(direct.value):
        raise Unfit("its readings are all the same")
    if from_us is None:
        held_out = held_out_hours(target)
    else:
        # A grazing that is under way then is not divided, and goes with the later hours.
        held_out = [np.isin(target.block, target.block[target.hours.time_us >= from_us])]
    for hours in held_out:
        if hours[direct.hour].sum() < 1 or len(np.unique(target.block[direct.hour[~hours[direct.hour]]])) < 2:
            raise Unfit("its readings must span two periods or grazings to train on, and another to hold out")
    return held_out
