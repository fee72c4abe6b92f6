"""What a fit is to work on: its herds, variables, site and activity model."""

import logging
from collections.abc import Sequence
from pathlib import Path

import msgspec
import pandas as pd

from herdstream.models.environment.online import MAX_VARIABLES
from herdstream.offline.environment import targets
from herdstream.offline.environment.grazings import has_farm_walks
from herdstream.offline.jobs.finish import Folder
from herdstream.offline.jobs.inputs import Inputs, Time
from herdstream.records.errors import InputError
from herdstream.records.observations import DEFAULT_HERD, NO_HERD, READING_COLUMNS, SIMULATED_PREFIX
from herdstream.records.reading.options import ReadOptions
from herdstream.records.roster import Roster
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.snapshot import ALL_TIME
from herdstream.records.storage.store import Store
from herdstream.streams.engine.activity_model import LABEL_FREE, ActivityModel
from herdstream.streams.export.other_columns import find_other_columns
from herdstream.streams.export.tables import span_between
from herdstream.streams.live.loading import Published

log = logging.getLogger(__name__)


def held_out_from_us(time: Time) -> int | None:
    try:
        return None if time is None else span_between(time, None).start_us
    except InputError as error:
        raise InputError(str(error).replace("--start", "--held-out-from")) from None


def roster_of(inputs: Inputs, options: ReadOptions) -> Roster:
    roster = options.site.roster or inputs.snapshot.census.resolver.roster
    return msgspec.structs.replace(roster, timezone=roster.timezone or options.timezone)


def herds_of(inputs: Inputs, only: str | None) -> list[str]:
    """From an archive, `--herd` chooses one. A simulated herd must not teach a model for real ones."""
    herds = sorted(inputs.snapshot.census.filed_under())
    if inputs.from_archive and only is not None:
        if only not in herds:
            raise InputError(f"there is no herd {only!r}. The herds are: {', '.join(herds) or 'none'}")
        return [only]
    if not herds:
        raise InputError(
            "there are no collars' data to fit to. Give fixes or acceleration beside the measurements"
        )
    return [herd for herd in herds if not herd.startswith(SIMULATED_PREFIX)] or herds


def measurements_of(
    inputs: Inputs, herds: list[str], roster: Roster, diary: pd.DataFrame | None
) -> tuple[pd.DataFrame, list[str]]:
    """Those that can be of these herds, and what was assumed: readings need not name a farm's only herd."""
    found = targets.read_measurements(inputs.snapshot)
    of_herd, taken = found["herd_id"], {}
    named = set(of_herd) - {NO_HERD}
    if len(inputs.snapshot.census.filed_under()) == 1:
        if not inputs.from_archive and len(named) == 1 and len({*named, *herds} - {DEFAULT_HERD}) == 1:
            taken[named.pop()] = (
                "Only the collars or the measurements name a herd, so they were taken as one."
            )
        is_placed = bool(roster.paddocks) or diary is not None
        if NO_HERD in set(of_herd) and not is_placed and not has_farm_walks(found[found["paddock"] != ""]):
            taken[NO_HERD] = (
                "Each reading was taken to be of the paddock that the herd was in. If not, give the paddocks' "
                "outlines in the site file, or a diary with --grazings."
            )
    notes = [note for herd_id, note in taken.items() if herd_id != herds[0]]
    for note in notes:
        log.warning("%s", note)
    found["herd_id"] = of_herd.mask(of_herd.isin(taken), herds[0])
    if diary is not None:
        spelt = {name.casefold(): name for name in diary["paddock"]}
        found["paddock"] = [spelt.get(name.casefold(), name) for name in found["paddock"]]
    return found[found["herd_id"].isin([*herds, NO_HERD])], notes


def variables_of(inputs: Inputs, asked: Sequence[str], measured: list[str], has_milking: bool) -> list[str]:
    names = list(dict.fromkeys(asked or [*measured, *[targets.MILKING] * has_milking]))
    if not names:
        others = sorted(set(targets.read_measurements(inputs.snapshot)["herd_id"]))
        raise InputError(
            f"the measurements are of herd {others[0]!r}, which has no collars here. Name the collars' herd in "
            "their column herd_id, or with --herd"
            if others
            else "there is nothing to estimate. Give a table of time, variable and value, milking times in the "
            f"site file, or a column of the collars' rows with --target. {describe_targets(inputs, measured)}"
        )
    if targets.MILKING in names and targets.MILKING not in measured and not has_milking:
        raise InputError(
            f'{targets.MILKING} needs milking = ["05:30", "15:30"] under the herd in the site file'
        )
    if len(names) > MAX_VARIABLES:
        raise InputError(
            f"there are {len(names):,} variables, and the limit is {MAX_VARIABLES}. Choose with --target"
        )
    return names


def describe_targets(inputs: Inputs, measured: list[str]) -> str:
    names = set(measured)
    for _, observations in inputs.snapshot.observations({"readings": ALL_TIME}, None):
        table = observations["readings"]
        names |= {name for name in READING_COLUMNS if table[name].null_count < len(table)}
        names |= {name for name, kind in find_other_columns([table]).items() if kind == "double"}
    return f"The data have: {', '.join(sorted(names)[:50])}" if names else "These data have no such column"


def activity_model_of(data: Folder) -> ActivityModel:
    """Files are classified as the stream that the model is for would classify them."""
    if "://" not in str(data) and not Path(data, "models").is_dir():
        return LABEL_FREE
    return Published.of(Registry(Store(data))).activity
