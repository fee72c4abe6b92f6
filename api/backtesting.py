"""Trying alert settings on the past."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from herdstream.records.storage.store import DEFAULT_DIRECTORY, Store
from herdstream.streams.progress import OnProgress, no_progress

if TYPE_CHECKING:
    import pandas as pd


def backtest(
    data: Path | str = DEFAULT_DIRECTORY,
    *,
    site: Path | str | None = None,
    stored: bool = False,
    herd: str | list[str] | None = None,
    start: datetime | str | None = None,
    end: datetime | str | None = None,
    on_progress: OnProgress = no_progress,
) -> "pd.DataFrame":
    """Run the alert rules over the stored results. A row's `change` says whether its alert comes, goes or stays.

    `site` is a changed site file, which is set against the one that the data directory remembers. With `stored`,
    or with no `site`, the run is set against the alerts that were really raised. Nothing is written or sent.
    """
    from herdstream.offline import backtesting
    from herdstream.records.site.settings import load_site
    from herdstream.records.storage.snapshot import Snapshot
    from herdstream.streams.export.tables import span_between

    changed, span = load_site(Path(site) if site else None).roster, span_between(start, end)
    herds = [herd] if isinstance(herd, str) else herd or []
    snapshot = Snapshot(Store(data, create=False))
    return backtesting.backtest(snapshot, changed, herds, span, on_progress, stored=stored or changed is None)
