"""The end of every job: its report, its version in the registry, and its publication."""

import json
import logging
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, date, datetime
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from herdstream.offline.jobs.inputs import Provenance
from herdstream.offline.jobs.publishing import publish_checked
from herdstream.offline.jobs.report import PAGE, Report
from herdstream.records.errors import InputError
from herdstream.records.extras import needs_extra
from herdstream.records.storage.fingerprints import content_hash
from herdstream.records.storage.registry import Arrays, Registry
from herdstream.records.storage.store import Store

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)

Folder = Path | str
SUMMARY = "result.json"


class Result(dict[str, Any]):
    """What `--json` prints, with the report's tables and figures."""

    def __init__(self, summary: dict[str, Any], report: Report) -> None:
        super().__init__(summary)
        self.report = report

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is of the summary, as figures are drawn by closures."""
        return dict, (dict(self),)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return self.report.tables

    def figure(self, name: str) -> "Figure":
        """A new matplotlib figure, which you may edit and save."""
        return self.report.drawn(name)

    def figures(self) -> "dict[str, Figure]":
        return {name: self.figure(name) for name in self.report.figure_names}

    def posterior(self) -> "xr.Dataset":
        """The draws by `chain` and `draw`, as ArviZ's functions take them."""
        if "draws" not in self.tables:
            raise InputError("this result has no posterior draws; fit_clusters and fit_jsmm give them")
        with needs_extra("bayes"):
            import xarray as xr

        if self.report.posterior:
            return self.report.posterior()
        return xr.Dataset.from_dataframe(self.tables["draws"].set_index(["chain", "draw"]))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """In a notebook, what there is to ask for."""
        parts = {"keys": self, "tables": self.tables, "figures": self.report.figure_names}
        lines = [f"  {part}: {', '.join(names)}" for part, names in parts.items()]
        printer.text("\n".join([self.report.title, *lines]))

    def save(self, folder: Folder) -> Path:
        """Write the report, and return the path of its page."""
        with _report_draft(self.report, folder, self) as complete:
            complete(self)
        return Path(folder) / PAGE


def check_out(out: Folder | None) -> None:
    """Call this before a long job, so that it does not fail at its end."""
    if out is None:
        return
    existing = next(each for each in (Path(out), *Path(out).absolute().parents) if each.exists())
    if not existing.is_dir():
        raise InputError(f"--out: {existing} is a file, and must be a folder")
    if not os.access(existing, os.W_OK):
        raise InputError(f"--out: {existing} cannot be written to")


def finish(summary: dict[str, Any], report: Report, provenance: Provenance, *, out: Folder | None) -> Result:
    """For a job that makes no model."""
    result = Result(_described(summary, provenance), report)
    if out is not None:
        result.save(out)
    return result


def finish_fit(
    kind: str,
    summary: dict[str, Any],
    report: Report,
    provenance: Provenance,
    arrays: Arrays,
    held_out: Arrays | None,
    *,
    data: Folder,
    out: Folder | None = None,
    publish: bool = False,
) -> Result:
    """Save a version, and publish it if asked to. One that is refused stays saved, with its report.

    Besides `converged` and any `refusal`, the summary should hold `first_time`, `last_time` and `score`, a
    few words for `models list` such as "mean recall 0.83".
    """
    description = _described(summary, provenance) | {
        "fitted": plain(datetime.now(UTC).replace(microsecond=0))
    }
    with _report_draft(report, out, description) as complete:
        store = Store(data)
        version = Registry(store).save(kind, arrays, description, held_out)
        result = Result({"version": version, "published": False} | description, report)
        try:
            if publish:
                publish_checked(store, version)
                result["published"] = True
        finally:
            complete(result)
    return result


@contextmanager
def _report_draft(
    report: Report, out: Folder | None, described: dict[str, Any]
) -> Iterator[Callable[[dict[str, Any]], None]]:
    """The report is drawn aside, so that a job which fails leaves an earlier report as it was."""
    if out is None:
        yield lambda _: None
        return
    check_out(out)
    with tempfile.TemporaryDirectory(prefix="herdstream-report-") as scratch:
        write_page = report.write_parts(Path(scratch))
        _check_inputs_survive(Path(scratch), Path(out), described)
        Path(out).mkdir(parents=True, exist_ok=True)

        def complete(summary: dict[str, Any]) -> None:
            write_page(summary)
            Path(scratch, SUMMARY).write_text(json.dumps(summary, indent=2), encoding="utf-8")
            for path in Path(scratch).iterdir():
                shutil.copyfile(path, Path(out, path.name))
            log.info("The report is %s.", Path(out, PAGE))

        yield complete


def _check_inputs_survive(draft: Path, out: Path, summary: dict[str, Any]) -> None:
    for name in summary["inputs"]:
        is_at_risk = (name in (PAGE, SUMMARY) or (draft / name).is_file()) and (out / name).is_file()
        if is_at_risk and content_hash(out / name) in summary["input_fingerprints"]:
            raise InputError(f"--out: the report would replace its input {out / name}; name another folder")


def _described(summary: dict[str, Any], provenance: Provenance) -> dict[str, Any]:
    repeat = {
        "herdstream": installed_version("herdstream"),
        "inputs": [source.name for source in provenance.sources],
        "input_fingerprints": [source.sha256 for source in provenance.sources],
        "settings": provenance.settings,
        "seed": provenance.seed,
        "simulated": provenance.simulated,
    }
    return dict(plain(summary | repeat))


def plain(value: Any) -> Any:
    """As JSON can hold it. Numbers that are not finite become None."""
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if (
        value is None
        or value is pd.NaT
        or value is pd.NA
        or (isinstance(value, float) and not math.isfinite(value))
    ):
        return None
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, date):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, pd.DataFrame):
        return "data frame"
    return value.name if isinstance(value, Path) else getattr(value, "__name__", str(value))
