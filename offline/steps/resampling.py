"""`select`: the chosen fixes as a plain table, thinned to the steps that a fit would cut."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from herdstream.models.steps.paths import StepRule, cut_steps
from herdstream.offline.jobs.inputs import job_inputs
from herdstream.offline.steps.herds import Herd, choose_rule, herds_of, utc_offset_us
from herdstream.offline.steps.settings import StepSettings
from herdstream.records.errors import InputError
from herdstream.records.habitat.plane import Plane
from herdstream.records.reading.options import ReadOptions
from herdstream.streams.history.importing import Source
from herdstream.streams.progress import OnProgress

log = logging.getLogger(__name__)


def select_fixes(
    tables: Sequence[Source],
    data: Path | str,
    settings: StepSettings,
    options: ReadOptions,
    on_progress: OnProgress,
) -> pd.DataFrame:
    with job_inputs(tables, data, options, on_progress) as inputs:
        fixes = inputs.chosen(settings)
    table = fixes.drop(columns="solitary").dropna(axis="columns", how="all")
    table = table.astype(dict.fromkeys(table.select_dtypes("category"), "string"))
    if not (settings.every or settings.tolerance):
        return table
    herds, extent = herds_of(fixes)
    offset_us = utc_offset_us(extent, options.timezone or options.site.timezone)
    rule, _, on_rule = choose_rule(herds, settings, offset_us)
    log.info(on_rule)
    ends = pd.concat(_ends_of_steps(herd, rule, extent.plane) for herd in herds)
    if ends.empty:
        raise InputError(f"no two fixes of an animal are a step apart. {on_rule}")
    table = table.merge(ends.astype(table.dtypes[["herd_id", "animal_id", "time"]].to_dict()))
    bursts = table["step_m"].isna().groupby(table["animal_id"]).cumsum()
    table.insert(len(table.columns) - 2, "burst", bursts)
    return table


def _ends_of_steps(herd: Herd, rule: StepRule, plane: Plane) -> pd.DataFrame:
    """Each with the step that led to it. The first fix of a burst has none."""
    steps, _ = cut_steps(herd.tracks, rule)
    ends = pd.DataFrame(
        {
            "animal_id": np.array(herd.animal_ids, object)[steps.animal],
            "time": steps.end_us,
            "step_m": steps.length_m / plane.stretch(steps.start),
            "turn_deg": np.where(steps.usable, np.degrees(steps.turn), np.nan),
        }
    )
    both = pd.concat([ends, ends[["animal_id"]].assign(time=steps.start_us)])
    both = both.drop_duplicates(["animal_id", "time"])
    return both.assign(herd_id=herd.herd_id, time=pd.to_datetime(both["time"], unit="us", utc=True))
