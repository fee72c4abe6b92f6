"""What the `correlate` report says."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from herdstream.offline.correlation import plots
from herdstream.offline.correlation.analysis import Analysis
from herdstream.offline.correlation.settings import Settings, in_words
from herdstream.offline.jobs.report import Report
from herdstream.records.wording import counted

MAX_HERDS_DRAWN = 50

_READING = (
    "Each index is a share of the mean squared step. Drift is travel in one direction throughout a segment, as "
    "when animals follow the same cue. Diffusion is starting, stopping and turning together, which suggests that "
    "they follow each other if they are near enough to. Total is both. Indices compare only at equal steps."
)
_METHODS = {
    "optimal": "The segments are the partition of least penalised AICc, with allowance for dependent "
    "steps and wild fixes.",
    "greedy": "The segments and their bands are corrMove's, from the rows at which every animal has a position. "
    "That method takes steps to be independent, and cuts about half of the series in which nothing changes.",
}


def joined(analyses: Sequence[Analysis], table: str) -> pd.DataFrame:
    parts = {each.herd_id: getattr(each, table) for each in analyses}
    parts = {herd_id: part for herd_id, part in parts.items() if len(part)} or parts
    frame: pd.DataFrame = pd.concat(parts, names=["herd_id"]).reset_index(level=0).reset_index(drop=True)
    return frame


def write_report(
    analyses: Sequence[Analysis], skipped: dict[str, str], notes: list[str], settings: Settings
) -> Report:
    report = Report("Movement correlation")
    report.text(_READING)
    report.text(_METHODS[settings.method])
    for note in notes:
        report.text(note)
    for herd_id, reason in skipped.items():
        report.text(f"Herd “{herd_id}” has no result: {reason}.")
    for analysis in analyses[:MAX_HERDS_DRAWN]:
        _add_herd(report, analysis, f"_{analysis.herd_id}" if len(analyses) > 1 else "")
    report.section("Tables")
    if len(analyses) > MAX_HERDS_DRAWN:
        report.text(f"The first {MAX_HERDS_DRAWN} herds are drawn. The tables hold all {len(analyses)}.")
    segments, cuts = joined(analyses, "segments"), joined(analyses, "cuts")
    report.table("overview", _abridged(segments), "The segments, each index with its 95% band.")
    report.table(
        "cuts",
        cuts,
        "The cuts. Stability is the share of the widths tried that give the cut, and it holds without a break from "
        "the narrowest to the widest. Gain is the fall in AICc. "
        "An optimal cut's 95% interval runs from time_low to time_high."
        if len(cuts)
        else "There are no cuts.",
        shown=bool(len(cuts)),
    )
    report.table("segments", segments, "The segments in full, with their parameters:", shown=False)
    report.table("cuts_by_width", joined(analyses, "cuts_by_width"), "The cuts at each width:", shown=False)
    report.table("distances", joined(analyses, "distances"), "The distances:", shown=False)
    return report


def _add_herd(report: Report, analysis: Analysis, suffix: str) -> None:
    facts, count = analysis.facts, len(analysis.segments)
    report.section(f"Herd “{analysis.herd_id}”")
    report.text(
        f"{facts['animals']:,} animals, with a fix about every {in_words(facts['fix_interval_s'])}, give "
        f"{facts['steps']:,} steps of {in_words(facts['step_s'])}. With a least width of {facts['window']:,} rows "
        f"({in_words((facts['window'] - 1) * facts['step_s'])}) they form {counted(count, 'segment')}."
    )
    for note in analysis.notes:
        report.text(note)
    report.figure(
        f"indices{suffix}",
        partial(plots.draw_indices, analysis),
        "The indices with their 95% bands, coloured by the segment's model; hatched where no two animals "
        "were tracked. Below are the medians for each "
        f"{in_words(facts['distance_period_s'])} of the distance between two animals, and of the daily distance "
        f"that an animal covers in straight steps of {in_words(facts['step_s'])}.",
        size_in=(9, 8),
    )
    if len(analysis.cuts_by_width):
        report.figure(
            f"stability{suffix}",
            partial(plots.draw_stability, analysis),
            "The cuts that each least width gives. A firm cut is a column of dots; one cannot appear at a width "
            "greater than a segment beside it.",
            size_in=(9, 2.8),
        )


def _abridged(segments: pd.DataFrame) -> pd.DataFrame:
    shown = segments[["herd_id", "start", "end", "steps", "model"]].copy()
    for index in ("drift", "diffusion", "total"):
        bands = segments[[index, f"{index}_low", f"{index}_high"]].round(2) + 0.0
        shown[index] = [
            note if isinstance(note, str) else "{:.2f} ({:.2f} to {:.2f})".format(*band)
            for note, band in zip(segments["note"], bands.itertuples(index=False), strict=True)
        ]
    return shown
