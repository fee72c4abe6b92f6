"""Runs a scenario into chunks of observations, or into files."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from herdstream.models.units import SECOND_US
from herdstream.offline.simulator.farm import TRUTH_SCHEMAS, Farm
from herdstream.offline.simulator.scenario import Scenario
from herdstream.records.errors import InputError
from herdstream.records.observations import SCHEMAS, Observations

Format = Literal["parquet", "csv"]

_WRITERS = {"parquet": pyarrow.parquet.ParquetWriter, "csv": pyarrow.csv.CSVWriter}
_FILE_STEMS = (
    {name: name for name in SCHEMAS}
    | {"samples": "acceleration"}
    | {name: f"truth/{name}" for name in (*TRUTH_SCHEMAS, "problems")}
)
_ROWS_PER_WRITE = 500_000


@dataclass(frozen=True)
class Chunk:
    """All that happened from the previous chunk's end to just before `end_us`.

    `truth` has the `bouts` that ended, the `pasture` of the hours that began and, in the first chunk, any
    true `correlation` indices. Tables are in time order; one with no rows is left out.
    """

    end_us: int
    observations: Observations
    truth: dict[str, pa.Table]


def simulate_chunks(scenario: Scenario, chunk_s: int) -> Iterator[Chunk]:
    """Simulate `chunk_s` seconds at a time, as the chunks are asked for. The data do not depend on it."""
    if not isinstance(chunk_s, int) or chunk_s < 1:
        raise InputError(f"chunk_s must be a whole number from 1 up, not {chunk_s!r}")
    farm = Farm(scenario)
    starts_s = range(0, scenario.duration_s, chunk_s)
    return (_chunk(scenario, farm, min(start_s + chunk_s, scenario.duration_s)) for start_s in starts_s)


def _chunk(scenario: Scenario, farm: Farm, elapsed_s: int) -> Chunk:
    parts: dict[str, list[pa.Table]] = defaultdict(list)
    for name, table in farm.run_until(elapsed_s):
        if len(table):
            parts[name].append(table)
    observations, truth = (
        {name: pa.concat_tables(parts[name]).combine_chunks() for name in names if name in parts}
        for names in (SCHEMAS, TRUTH_SCHEMAS)
    )
    return Chunk((scenario.start_s + elapsed_s) * SECOND_US, observations, truth)


def write_simulation(
    scenario: Scenario,
    out: Path,
    format: Format = "parquet",
    on_progress: Callable[[float], None] = lambda share_done: None,
) -> list[Path]:
    """Write plain tables to `out` and the truth to `out`/truth. Returns the plain tables' paths.

    An earlier simulation in `out` is replaced; other files of the same names are not.
    """

    def parts() -> Iterator[dict[str, pa.Table]]:
        for chunk in simulate_chunks(scenario, _seconds_per_write(scenario)):
            yield chunk.observations | chunk.truth
            on_progress((chunk.end_us / SECOND_US - scenario.start_s) / scenario.duration_s)

    with writing_into(out, format, asdict(scenario)):
        return write_tables(parts(), out, format, unused=("x", "y", "hdop"))


def write_tables(
    parts: Iterable[dict[str, pa.Table]], out: Path, format: Format, unused: Sequence[str]
) -> list[Path]:
    """Join the parts of each table in its file. Returns the paths of those that hold observations."""
    paths = {name: out / f"{stem}.{format}" for name, stem in _FILE_STEMS.items()}
    writers = {}
    with ExitStack() as files:
        for tables in parts:
            for name, table in tables.items():
                table = table.select([column for column in table.column_names if column not in unused])
                if name not in writers:
                    writers[name] = files.enter_context(_WRITERS[format](paths[name], table.schema))
                writers[name].write_table(table)
    return [paths[name] for name in SCHEMAS if name in writers]


@contextmanager
def writing_into(out: Path, format: Format, settings: dict[str, Any]) -> Iterator[None]:
    """Clear away an earlier simulation's files, which would not match the new truth. Note the settings."""
    if format not in _WRITERS:
        raise InputError(f"format must be parquet or csv, not {format!r}")
    description = out / "truth" / "scenario.json"
    try:
        earlier = _file_names('"setting"' in description.read_text()) if description.exists() else []
        for name in _file_names("setting" in settings):
            if (out / name).exists() and name not in earlier:
                raise InputError(f"{out / name} exists and is not from a simulation: choose another folder")
        for name in earlier:
            (out / name).unlink(missing_ok=True)
        description.parent.mkdir(parents=True, exist_ok=True)
        description.write_text(json.dumps({"version": 1} | settings, indent=2, default=_plain) + "\n")
        yield
    except OSError as error:
        raise InputError(f"cannot write the simulation to {out}: {error.strerror or error}") from error


def _file_names(with_setting: bool) -> list[str]:
    """What a simulation may write. A site file beside a plain farm's tables is the user's own."""
    stems = [stem for name, stem in _FILE_STEMS.items() if with_setting or name != "readings"]
    site = ["site.toml", "zones.geojson", "paddocks.geojson"] if with_setting else []
    return [f"{stem}.{suffix}" for stem in stems for suffix in _WRITERS] + site


def _plain(value: datetime | np.generic) -> object:
    return value.isoformat() if isinstance(value, datetime) else value.item()


def _seconds_per_write(scenario: Scenario) -> int:
    recorded_share = scenario.burst_s / scenario.burst_interval_s if scenario.burst_interval_s else 1
    # However slow the collars, an animal ends a bout every few minutes.
    rows_per_s = 1 / min(scenario.fix_interval_s, 300) + scenario.acceleration_hz * recorded_share
    return max(1, int(_ROWS_PER_WRITE / (scenario.animals * rows_per_s)))
