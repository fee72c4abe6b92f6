"""The model registry."""

from typing import TYPE_CHECKING

from herdstream.arguments import Folder
from herdstream.records.storage.store import DEFAULT_DIRECTORY, Store

if TYPE_CHECKING:
    import pandas as pd


def list_models(data: Folder = DEFAULT_DIRECTORY) -> "pd.DataFrame":
    """Every version, by kind and newest first. The active ones are checked for drift."""
    import pandas as pd

    from herdstream.streams.live.listing import ListedVersion, list_versions
    from herdstream.streams.live.staleness import check_active_models

    store = Store(data, create=False)
    check_active_models(store)
    return pd.DataFrame(list_versions(store), columns=list(ListedVersion.__annotations__))


def publish_model(version: str, data: Folder = DEFAULT_DIRECTORY, *, even_if_worse: bool = False) -> None:
    """Make a version the active one, also in a running service. A refusal raises InputError with the reason."""
    from herdstream.offline.jobs.publishing import publish_checked

    publish_checked(Store(data, create=False), version, even_if_worse=even_if_worse)


def rollback_model(kind: str | None = None, data: Folder = DEFAULT_DIRECTORY) -> str | None:
    """Withdraw the active version of a kind, and return the one that takes its place, if any.

    The kind may be left out while only one has an active version.
    """
    from herdstream.records.storage.registry import Registry
    from herdstream.streams.live.loading import roll_back

    return roll_back(Registry(Store(data, create=False)), kind)
