"""The ecologist's notebook, run by Jupyter's own client."""

import json

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from herdstream.records.habitat.plane import Plane
from support import ROOT, shared

NOTEBOOK = ROOT / "docs/ecologist.ipynb"


def run(folder, file=None):
    """Returns a function that reads a table which the notebook saved."""
    notebook = nbformat.read(NOTEBOOK, 4)
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    first.source = first.source.replace("FILE = None", f"FILE = {file!r}")
    notebook.cells.append(nbformat.v4.new_code_cell("together.to_csv(OUT / 'together.csv')"))
    NotebookClient(notebook, resources={"metadata": {"path": str(folder)}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 4
    return lambda name, **options: pd.read_csv(folder / "herdstream-results" / f"{name}.csv", **options)


def test_it_is_kept_without_outputs():
    assert not any(cell.get("outputs") for cell in nbformat.read(NOTEBOOK, 4).cells)


def test_it_finds_the_truth_of_the_simulated_antelope(tmp_path):
    table = run(tmp_path)
    regular = table("regular", parse_dates=["time"])
    assert set(regular["time"].dt.month) == {5, 6, 7, 8} and "C4" not in set(regular["animal_id"])
    hours = regular.groupby(["animal_id", "burst"])["time"].diff().dropna() / pd.Timedelta("1h")
    assert hours.between(3.9, 4.1).all()

    before, after = table("correlation/segments", parse_dates=["start"]).itertuples()
    assert abs(after.start - pd.Timestamp("2024-07-01", tz="UTC")) < pd.Timedelta("2D")
    assert before.total_low <= 0 < after.total_low

    woodland = table("steps/coefficients", index_col="term").loc["woodland"]
    assert woodland["low"] < 0.8 < woodland["high"] < woodland["low"] + 0.2

    together = table("together", index_col=0)
    assert together.round().to_numpy().tolist() == [[a[0] == b[0] for a in together] for b in together]
    assert json.loads((tmp_path / "herdstream-results/groups/result.json").read_text())["simulated"]
    assert (tmp_path / "herdstream-results/correlation.pdf").read_bytes().startswith(b"%PDF")


def test_it_runs_on_real_buffalo_with_only_the_file_changed(tmp_path):
    """Cilla and Mvubu often keep together, and Toni lives 100 km away."""
    wide, parts = pd.read_csv(shared("correlation/buffalo_trio.csv")), []
    for number, name in enumerate(["Cilla", "Mvubu", "Toni"], 1):
        own = wide[["t", f"x{number}", f"y{number}"]].dropna().to_numpy()
        # The file has metres, which this puts back near Kruger.
        lon, lat = Plane("+proj=aeqd +lat_0=-24.7 +lon_0=31.8 +type=crs").to_lon_lat(own[:, 1:]).T
        columns = {
            "timestamp": pd.to_datetime(own[:, 0], unit="s").strftime("%Y-%m-%d %H:%M:%S.000"),
            "location-long": lon,
            "location-lat": lat,
            "individual-taxon-canonical-name": "Syncerus caffer",
            "individual-local-identifier": name,
        }
        parts.append(pd.DataFrame(columns))
    pd.concat(parts).to_csv(tmp_path / "buffalo.csv", index=False)

    table = run(tmp_path, "buffalo.csv")
    together = table("together", index_col=0)
    assert together["Cilla"].tolist() == pytest.approx([1, 1, 0], abs=0.1)
    assert table("correlation/segments")["total"].max() > 0.1
    assert table("steps/coefficients", index_col="term").loc["from_centre_km", "estimate"] < 0
    assert json.loads((tmp_path / "herdstream-results/steps/result.json").read_text())["every_s"] == 12 * 3600
