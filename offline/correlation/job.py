"""`correlate`, from its inputs to its result."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import pandas as pd

from herdstream.offline.correlation.analysis import Analysis, Unfit, analyse
from herdstream.offline.correlation.report import joined, write_report
from herdstream.offline.correlation.settings import Settings
from herdstream.offline.correlation.wide_table import as_plain_table
from herdstream.offline.jobs.finish import Folder, Result, check_out, finish
from herdstream.offline.jobs.inputs import Inputs, Source, job_inputs
from herdstream.records.errors import InputError
from herdstream.records.reading.options import ReadOptions
from herdstream.records.reading.sources import FrameSource
from herdstream.streams.progress import OnProgress


def correlate(
    tables: Sequence[Path | pd.DataFrame],
    data: Folder,
    options: ReadOptions,
    settings: Settings,
    *,
    out: Folder | None,
    on_progress: OnProgress,
) -> Result:
    check_out(out)
    settings = replace(settings, only_herd=settings.only_herd or options.herd)
    fixes, inputs = _read(tables, data, options, settings, on_progress)
    analyses: list[Analysis] = []
    skipped: dict[str, str] = {}
    for herd_id, herd_fixes in fixes.groupby("herd_id", observed=True):
        on_share = partial(on_progress, "Correlating")
        try:
            analyses.append(analyse(str(herd_id), herd_fixes, settings, settings.seed, on_share))
        except Unfit as reason:
            skipped[str(herd_id)] = str(reason)
        on_share(1.0)
    if not analyses:
        raise InputError(
            "; ".join(f"herd {herd_id!r}: {reason}" for herd_id, reason in list(skipped.items())[:5])
        )
    summary = {
        "method": settings.method,
        "segments": joined(analyses, "segments").to_dict("records"),
        "cuts": joined(analyses, "cuts").to_dict("records"),
        "herds": {each.herd_id: each.facts | {"notes": each.notes} for each in analyses},
        "skipped": skipped,
        "notes": inputs.notes,
    }
    used = {name: value for name, value in asdict(settings).items() if name != "seed"}
    report = write_report(analyses, skipped, inputs.notes, settings)
    return finish(summary, report, inputs.provenance(used, settings.seed), out=out)


def _read(
    tables: Sequence[Path | pd.DataFrame],
    data: Folder,
    options: ReadOptions,
    settings: Settings,
    on_progress: OnProgress,
) -> tuple[pd.DataFrame, Inputs]:
    """Wide tables are read as plain ones, and are still named and hashed as they were given."""
    plain, wide = list(tables), {}
    for place, table in enumerate([] if options.columns else tables):
        own_herd = table.stem if isinstance(table, Path) else f"table{place + 1}"
        if (converted := as_plain_table(table, own_herd if len(tables) > 1 else None)) is not None:
            plain[place], wide[place] = converted, Source.of(table)
    try:
        with job_inputs(plain, data, options, on_progress) as inputs:
            inputs.sources = [wide.get(place, source) for place, source in enumerate(inputs.sources)]
            return inputs.chosen(settings), inputs
    except InputError as error:
        if len(wide) == 1 and str(error).startswith(FrameSource.kind):
            raise InputError(
                next(iter(wide.values())).name + str(error).removeprefix(FrameSource.kind)
            ) from None
        raise
