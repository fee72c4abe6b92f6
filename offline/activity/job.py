"""The job that fits an activity classifier and writes it to the registry."""

import contextlib
import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from herdstream.models.activity.inputs import FIX_INTERVAL
from herdstream.models.activity.stages import LEARNERS
from herdstream.models.activity_features import LONGEST_SPAN
from herdstream.models.units import END_US, HOUR_US
from herdstream.offline.activity.cases import Cases
from herdstream.offline.activity.diagnosis import signal_fault
from herdstream.offline.activity.held_out import held_out_cases, held_out_loss
from herdstream.offline.activity.labelled import has_samples, labelled_spans, sample_windows
from herdstream.offline.activity.report import activity_report
from herdstream.offline.activity.sample import LabelledWindows, Sample
from herdstream.offline.activity.search import SPANS
from herdstream.offline.activity.timeline import Timeline, animal_key
from herdstream.offline.activity.training import Trained, train
from herdstream.offline.jobs.finish import Folder, Result, check_out, finish_fit
from herdstream.offline.jobs.inputs import Inputs, Source, job_inputs
from herdstream.offline.jobs.settings import FitSettings
from herdstream.records.checks import check_timezone
from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.observations import SIMULATED_PREFIX
from herdstream.records.reading.options import ReadOptions
from herdstream.records.sheets.observation_sheet import Bout, read_sheet
from herdstream.records.sheets.side_tables import Table
from herdstream.records.site.settings import Site
from herdstream.records.storage.fingerprints import content_hash
from herdstream.records.storage.labels import read_labels
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from herdstream.records.wording import iso_time, some
from herdstream.streams.history import importing
from herdstream.streams.history.cores import ONE_CORE, Cores
from herdstream.streams.live.activity import load
from herdstream.streams.progress import OnProgress, no_progress

__all__ = ["Settings", "fit_activity", "held_out_loss", "refit"]

log = logging.getLogger(__name__)

CHANCE_KAPPA, POOR_KAPPA = 0.05, 0.2


@dataclass(frozen=True, kw_only=True)
class Settings(FitSettings):
    CHOICES: ClassVar = {"model": LEARNERS, "split": ("animal", "hour")}

    labels: Table | None = None
    model: str | None = None
    window_s: int | None = None
    search: bool = False
    split: str | None = None
    gps: bool = True
    labels_timezone: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window_s not in (None, *range(3, 3 * LONGEST_SPAN + 1, 3)):
            raise InputError(
                f"the window must be a multiple of 3 s up to {3 * LONGEST_SPAN} s, not {self.window_s!r}"
            )
        if self.labels_timezone is not None:
            check_timezone(self.labels_timezone, "--labels-timezone")

    @property
    def spans(self) -> tuple[int, ...]:
        return (int(self.window_s) // 3,) if self.window_s else SPANS if self.search else (LONGEST_SPAN,)


def refit(data: Folder, site: Site, keys: dict[str, Any], publish: bool) -> Result:
    # One core, so as to leave the others to the service.
    return fit_activity(
        [], data, Settings.of_site("activity", keys, site), ReadOptions(site), publish=publish
    )


def fit_activity(
    tables: "list[importing.Source]",
    data: Folder,
    settings: Settings,
    reading: ReadOptions,
    *,
    publish: bool,
    out: Folder | None = None,
    cores: Cores = ONE_CORE,
    on_progress: OnProgress = no_progress,
) -> Result:
    check_out(out)
    active_spans = _active_spans(data)
    with job_inputs(tables, data, reading, on_progress) as inputs:
        of_sheet = replace(reading, timezone=settings.labels_timezone or reading.timezone)
        timeline, sources, notes = _given_labels(inputs, settings.labels, of_sheet)
        where = labelled_spans(inputs.snapshot, timeline)
        gps = settings.gps and bool(inputs.snapshot.archive_pieces(None, ["fixes"]))
        by_span = {}
        for span in dict.fromkeys([*settings.spans, *active_spans]):
            sample = sample_windows(
                inputs.snapshot, where, timeline, span, gps=gps, on_progress=on_progress, cores=cores
            )
            if not sample.counts:
                raise _no_windows(inputs, timeline, sample)
            windows = sample.windows()
            by_span[span] = windows.inputs
    split = settings.split or ("animal" if len(sample.animals) > 1 else "hour")
    cases = Cases.of(
        by_span,
        windows.labels,
        windows.animals if split == "animal" else windows.time_us // HOUR_US,
        windows.weights,
    )
    _check_groups(len(cases.group_names), split, settings)
    learners = [settings.model] if settings.model else list(LEARNERS)
    trained = train(
        cases, settings.seed, learners, settings.spans, searching=settings.search, on_progress=on_progress
    )
    notes += _doubts(
        timeline, sample, trained, split, gps and not np.isnan(windows.inputs[:, FIX_INTERVAL]).all()
    )
    for note in notes:
        log.warning("%s", note)
    rates_hz = [round(float(rate_hz), 1) for rate_hz in np.quantile(windows.rate_hz, [0.05, 0.95])]
    summary = trained.scores | {
        "score": f"mean recall {trained.scores['mean_recall']:.3f}",
        "held_out": split,
        "first_time": _time(sample.first_us),
        "last_time": _time(sample.last_us),
        "animals": len(sample.animals),
        "rates_hz": rates_hz,
        "notes": notes,
    }
    # With no active version to be measured against, chance is the bar.
    if not active_spans and trained.scores["kappa"] < _chance_kappa(windows, cases):
        summary["refusal"] = f"on held-out {split}s it is no better than guessing"
    used = {key: value for key, value in vars(settings).items() if key != "seed"}
    simulated = any(herd.startswith(SIMULATED_PREFIX) for herd in sample.herds)
    return finish_fit(
        "activity",
        summary,
        activity_report(summary, cases, windows, trained),
        inputs.provenance(used, settings.seed, *sources)._replace(simulated=simulated),
        trained.classifier.to_arrays(),
        held_out_cases(cases, windows, trained),
        data=data,
        out=out,
        publish=publish,
    )


def _chance_kappa(windows: LabelledWindows, cases: Cases) -> float:
    """Two standard errors of guessing. A bout's windows are right or wrong together, so it counts once."""
    codes = cases.codes[np.lexsort([windows.time_us, pd.factorize(windows.animals)[0]])]
    bouts = 1 + np.count_nonzero(np.diff(codes))
    return float(np.clip(2 / np.sqrt(bouts * (len(cases.classes) - 1)), CHANCE_KAPPA, POOR_KAPPA))


def _time(time_us: int) -> str:
    return iso_time(time_us, "seconds")


def _given_labels(
    inputs: Inputs, sheet: Table | None, reading: ReadOptions
) -> tuple[Timeline, list[Source], list[str]]:
    """Those of a sheet and, for the archive, those of the dashboard. Also their sources, and notes on them."""
    seen, marked, sources, notes = list[Bout](), list[Bout](), list[Source](), list[str]()
    if sheet is not None:
        name, seen, notes = read_sheet(sheet, reading, partial(has_samples, inputs.snapshot))
        sources, notes = [Source.of(sheet)], [f"{name}: {note}" for note in notes]
    if inputs.from_archive:
        labels = read_labels(inputs.snapshot.store)
        marked = [Bout(each.animal_id, each.start_us, each.end_us, each.activity) for each in labels]
        sources += [Source("dashboard labels", content_hash(pd.DataFrame(marked)))] if marked else []
    return Timeline(seen, marked), sources, notes


def _active_spans(data: Folder) -> list[int]:
    """The active version can be compared with the new one only on inputs over its own span."""
    with contextlib.suppress(HerdstreamError, KeyError, ValueError):
        registry = Registry(Store(data, create=False))
        return [load(registry.load(registry.active()["activity"])).span]
    return []


def _no_windows(inputs: Inputs, timeline: Timeline, sample: Sample) -> InputError:
    if fault := signal_fault(inputs.snapshot):
        return InputError(f"there are no labelled windows: {fault}")
    if not timeline.bouts:
        return InputError(
            "there are no labelled windows: training needs labels that last 3 s or longer, from a column activity "
            "(or --column activity=NAME), from --labels or from the dashboard"
        )
    groups = [piece.group for piece in inputs.snapshot.archive_pieces(None, ["samples"])]
    bouts = timeline.bouts
    first_us, last_us = min(group.first_us for group in groups), max(group.last_us for group in groups)
    collars = f" from {_time(first_us)} to {_time(last_us)}" if -END_US < first_us <= last_us < END_US else ""
    if sample.animals_met:
        collars += f", and around the labels' times is of {_some(sample.animals_met)}"
    return InputError(
        f"no label covers 3 s of acceleration. The labels are of {_some({bout.animal_id for bout in bouts})}, from "
        f"{_time(min(bout.start_us for bout in bouts))} to {_time(max(bout.end_us for bout in bouts))}. "
        f"The acceleration runs{collars}. Check the ids, and the time zone (--labels-timezone)"
    )


def _some(names: set[str]) -> str:
    return some(map(repr, sorted(names)))


def _check_groups(groups: int, split: str, settings: Settings) -> None:
    other = "animal" if split == "hour" else "hour"
    if groups < 2:
        raise InputError(
            f"all labelled windows come from one {split}, so none can be held out to score the model: "
            "label a second animal or hour" + f", or split by {other}" * bool(settings.split)
        )
    if groups < 3 and settings.search:
        raise InputError(
            f"a search needs three {split}s or more, and there are two: label more, or split by {other}"
        )


def _doubts(timeline: Timeline, sample: Sample, trained: Trained, split: str, has_gps: bool) -> list[str]:
    """What the user should look into before trusting the model."""
    notes, scores, met = [], trained.scores, set(map(animal_key, sample.animals))
    if unmet := {bout.animal_id for bout in timeline.bouts if animal_key(bout.animal_id) not in met}:
        notes.append(f"The labels of {_some(unmet)} cover no acceleration. Check their ids and times.")
    if lone := set(scores["classes_in_one_group"]):
        notes.append(f"Only one {split} shows {_some(lone)}, so its held-out recall is 0. Is it misspelt?")
    if has_gps and not scores["gps"]:
        notes.append("GPS is not used, as some class has too few windows with a fix every 90 s or less.")
    if scores["kappa"] < POOR_KAPPA:
        advice = " Check the labels' time zone and the collars' clocks." * bool(timeline.bouts)
        notes.append(f"On held-out {split}s the model is hardly better than guessing.{advice}")
    return notes
