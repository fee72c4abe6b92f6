"""Holds the writes of a token to its herds."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from herdstream.records import arrays
from herdstream.records.identity import Resolver, distinct_collars
from herdstream.records.observations import NO_HERD, Observations
from herdstream.records.storage.commits import Collar
from herdstream.streams.web.grants import Forbidden

# None stands for every herd.
Herds = Collection[str] | None


def confined(observations: Observations, herds: Herds, resolver: Resolver) -> Observations:
    """The observations, unless any belongs to another herd.

    Each row is given the `herd_id` that the roster now finds for it. A later roster that no longer lists its
    animal falls back on that column, which the sender could otherwise have pointed anywhere.
    """
    if herds is None:
        return observations
    checked = {}
    for kind, table in observations.items():
        if kind == "measurements":
            _check_measurements(table, herds)
            checked[kind] = table
        else:
            column = _herd_of_rows(table.combine_chunks(), herds, resolver)
            checked[kind] = table.set_column(table.column_names.index("herd_id"), "herd_id", column)
    return checked


def _check_measurements(table: pa.Table, herds: Collection[str]) -> None:
    named = set(arrays.single(table["herd_id"]).unique().to_pylist())
    if NO_HERD in named:
        raise Forbidden("a paddock's measurement reaches every herd that was in it: give it a herd_id")
    if not named.issubset(herds):
        raise Forbidden("a measurement is not of this token's herds, and nothing was stored")


def _herd_of_rows(table: pa.Table, herds: Collection[str], resolver: Resolver) -> pa.DictionaryArray:
    collars, wearers, of_row = resolver.identify(table)
    foreign = np.array([wearer.herd_id not in herds for wearer in wearers])[of_row]
    undeployed = np.array([wearer.standing == "undeployed" for wearer in wearers])[of_row]
    if undeployed.any():
        # A corrected deployment would hand these rows to an animal that has worn the collar.
        shared = np.array([_is_worn_elsewhere(collar, herds, resolver) for collar in collars])
        foreign |= undeployed & shared[distinct_collars(table)[1]]
    if foreign.any():
        raise Forbidden(
            f"a row of {table['animal_id'][int(foreign.argmax())].as_py()!r} is not of this token's herds, and "
            "nothing was stored. A row's herd is the site file's, or else its herd_id"
        )
    return pa.array([wearer.herd_id for wearer in wearers], pa.string()).dictionary_encode().take(of_row)


def _is_worn_elsewhere(collar: Collar, herds: Collection[str], resolver: Resolver) -> bool:
    wearers = resolver.timeline(collar).wearers
    return any(each.standing != "undeployed" and each.herd_id not in herds for each in wearers)
