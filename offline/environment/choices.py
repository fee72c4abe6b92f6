"""What a fit is to work on: its herds, variables, site and activity model."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from herdstream.models.online_environment import MAX_VARIABLES
from herdstream.offline.environment import targets
from herdstream.offline.jobs.finish import Folder
from herdstream.offline.jobs.inputs import Inputs, Time
from herdstream.records.errors import InputError
from herdstream.records.observations import READING_COLUMNS, SIMULATED_PREFIX
from herdstream.records.read_options import ReadOptions
from herdstream.records.registry import Registry
from herdstream.records.roster import Roster
from herdstream.records.snapshot import ALL_TIME
from herdstream.records.store import Store
from herdstream.streams.activity_model import LABEL_FREE, ActivityModel
from herdstream.streams.export_other_columns import find_other_columns
from herdstream.streams.exporting import span_between
from herdstream.streams.live.loading import Published


def held_out_from_us(time: Time) -> int | None:
    try:
        return None if time is None else span_between(time, None).start_us
    except InputError as error:
        raise InputError(str(error).replace("--start", "--held-out-from")) from None


def roster_of(inputs: Inputs, options: ReadOptions) -> Roster:
    roster = options.site.roster or inputs.snapshot.census.resolver.roster
    return msgspec.structs.replace(roster, timezone=roster.timezone or options.timezone)


def herds_of(inputs: Inputs, options: ReadOptions) -> list[str]:
    """From an archive, `--herd` chooses one. A simulated herd must not teach a model for real ones."""
    herds = sorted(inputs.snapshot.census.filed_under())
    if inputs.from_archive and options.herd is not None:
        if options.herd not in herds:
            raise InputError(
                f"there is no herd {options.herd!r}. The herds are: {', '.join(herds) or 'none'}"
            )
        return [options.herd]
    if not herds:
        raise InputError(
            "there are no collars' data to fit to. Give fixes or acceleration beside the measurements"
        )
    return [herd for herd in herds if not herd.startswith(SIMULATED_PREFIX)] or herds


def variables_of(inputs: Inputs, asked: Sequence[str], measured: list[str], has_milking: bool) -> list[str]:
    asked = [asked] if isinstance(asked, str) else asked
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
    return f"The data have: {', '.join(sorted(names)[:50]) or 'no such column'}"


def activity_model_of(data: Folder) -> ActivityModel:
    """Files are classified as the stream that the model is for would classify them."""
    if "://" not in str(data) and not Path(data, "models").is_dir():
        return LABEL_FREE
    return Published.of(Registry(Store(data))).activity
