import json

import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely

import herdstream
from herdstream.models.diffusion.table import Values
from herdstream.offline.jsmm.captures import findings
from herdstream.offline.jsmm.captures.histories import read_histories
from herdstream.offline.jsmm.captures.landscape import read_landscape
from herdstream.offline.jsmm.captures.settings import CaptureSettings
from herdstream.records.errors import InputError
from herdstream.records.reading.options import ReadOptions
from support.trapping import simulate_study, write_woods

TRAPS_M = np.array([[0.0, 0], [0, 70], [170, 0]])


def small_study():
    """A square of two triangles, with a trap at two of its corners."""
    return {
        "tables": pd.DataFrame(
            {"species": "a", "individual": [1, 1, 2], "day": [1, 3, 1], "trap": ["A", "B", "A"]}
        ),
        "effort": pd.DataFrame({"day": [1, 3], "trap": ["A", "B"]}),
        "nodes": pd.DataFrame(
            {"node": [1, 2, 3, 4], "x": [0, 99, 99, 0], "y": [0, 0, 99, 99], "trap": list("A0B0")}
        ),
        "triangles": pd.DataFrame(
            {"node1": [1, 1], "node2": [2, 3], "node3": [3, 4], "habitat": ["forest", "open"]}
        ),
    }


def test_a_fit_finds_what_walkers_were_given_and_keeps_its_table(tmp_path, monkeypatch):
    truth = {"Slow $one$": (1, 0.1, 1000, 0.7), "Quick": (1, 0.3, 4000, 0.7)}
    captures, effort, traps = simulate_study(truth, TRAPS_M, 30, 8, 1500, np.random.default_rng(0))
    monkeypatch.setattr(findings, "DRAWS", 4)
    given = {"effort": effort, "traps": traps, "chains": 2, "max_rhat": 1.1, "min_ess": 50}
    fit = herdstream.fit_jsmm(captures, tmp_path, **given)
    assert fit["converged"]
    assert fit["table_error"]["total"] < 0.2
    assert fit["checks"]["recaptures"]["observed"] == len(captures) - 3000
    assert fit["checks"]["recaptures"]["fits"]
    for name, (_, mortality, diffusion, _) in truth.items():
        for parameter, value in (("log_mortality_per_day", mortality), ("log_D_m2_per_day", diffusion)):
            found = fit["species"][name][parameter]
            assert abs(found["mean"] - np.log(value)) < 0.75 * (found["high"] - found["low"])
        assert found["high"] - found["low"] < 1
    assert {"map", "recaptures", "checks"} <= fit.figures().keys()
    with pytest.raises(InputError, match="no fixes to follow"):
        herdstream.publish_model(fit["version"], tmp_path)

    monkeypatch.delattr(Values, "solve")
    monkeypatch.setattr(findings, "MOST_ERROR", 0)
    assert not herdstream.fit_jsmm(captures, tmp_path, **given)["converged"]


def test_a_raster_polygons_and_degrees_give_one_landscape(tmp_path):
    origin, crs = np.array([500_000, 5_700_000]), "EPSG:32630"
    raster = write_woods(tmp_path / "woods.tif", origin, crs)
    centres = origin + 400 * (np.indices((15, 15)).reshape(2, -1).T - 7)
    woods = shapely.multipolygons(shapely.buffer(shapely.points(centres), 110))
    (tmp_path / "woods.geojson").write_text(json.dumps(shapely.geometry.mapping(woods)))
    x, y = (TRAPS_M + np.array([100, 0]) + origin).T
    lon, lat = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)
    planar, degrees = (
        pd.DataFrame({"trap": [1, 2, 3], "x": x, "y": y}),
        pd.DataFrame({"ID": [1, 2, 3], "Longitude": lon, "Latitude": lat}),
    )
    named = {"habitat": raster, "classes": {"1": "Forest", "2": "open"}}
    lands = [
        read_landscape(CaptureSettings(effort="unread", **each), None)
        for each in (
            named | {"traps": planar},
            named | {"traps": degrees},
            {"habitat": tmp_path / "woods.geojson", "traps": planar},
        )
    ]
    assert [each.habitats for each in lands] == [("forest", "open")] * 2 + [("patch", "matrix")]
    wooded = [shapely.Point(each).buffer(30).intersection(woods).area for each in np.column_stack([x, y])]
    for land in lands:
        assert land.mesh.trap_areas_m2[0].sum(axis=1) == pytest.approx(wooded, abs=70)
    with pytest.raises(InputError, match="row 1 below the header: trap 1 lies outside woods"):
        read_landscape(CaptureSettings(effort="unread", traps=planar.assign(x=x + 9000), **named), None)


def test_tables_as_people_save_them(tmp_path):
    study = small_study()
    landscape = read_landscape(
        CaptureSettings(effort="unread", nodes=study["nodes"], triangles=study["triangles"]), None
    )
    (tmp_path / "moths.csv").write_text(
        "Moths 2024;;;\nSpecies;Mark;Date;Trap ID\nNoctua pronuba;1;15.06.2024;b\n;;;\n"
        "noctua_pronuba;1;13.06.2024;A\nApamea;1;13.06.2024;A\n"
    )
    (tmp_path / "effort.csv").write_text(
        "night,station,active\n2024-06-01,A,1\n2024-06-15,B,yes\n2024-06-15,A,0\n2024-06-16,A,1\n"
    )
    names, legs, effort = read_histories(
        tmp_path / "moths.csv", tmp_path / "effort.csv", landscape, ReadOptions()
    )
    assert names == ["Noctua pronuba", "Apamea"]
    assert np.array(legs).T.tolist() == [[0, 0, 0, 2, 1], [0, 2, 1, -1, -1], [1, 0, 0, -1, -1]]
    assert effort.tolist() == [[0, 0], [0, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("table", "column", "values", "message"),
    [
        ("tables", "trap", ["A", "C", "A"], "row 2 below the header: trap C is not in"),
        ("tables", "trap", ["A", "A", "A"], "row 2 below the header: trap A was not open that day"),
        ("tables", "day", [1, 1, 1], "row 2 below the header: individual 1 is caught twice on one day"),
        ("tables", "day", [1, 2.5, 1], "day 2.5 is no whole day"),
        ("tables", "day", [1, 5000, 1], "over 1,000 days"),
        ("tables", "individual", [1, 2, 3], "no individual was caught twice"),
        ("tables", "individual", [1, 1, "#N/A"], "individual #N/A stands for no value"),
        ("tables", "individual", [1, 1, None], "row 3 below the header: individual is empty"),
        ("effort", "day", ["2024-06-01", "2024-06-03"], "one has dates and the other numbers"),
        ("effort", "effort", [1, 0.5], "must be 1 or 0"),
        ("nodes", "node", [1, 2, 3, 3], "node 3 comes twice"),
        ("nodes", "y", [0, 0, 0, 99], "a triangle of no area"),
        ("nodes", "trap", [0, 0, 0, 0], "no node belongs to a trap"),
        ("triangles", "node3", [3, 5], "node3 5 is not in"),
    ],
)
def test_faulty_tables_are_refused_by_row(tmp_path, table, column, values, message):
    study = small_study()
    study[table][column] = values
    with pytest.raises(InputError, match=message):
        herdstream.fit_jsmm(data=tmp_path, **study)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"publish": True}, "no fixes to follow"),
        ({"effort": None}, "need --effort"),
        ({"triangles": None}, "need a mesh"),
        ({"trap_radius": 10}, "--trap-radius is for building a mesh"),
        ({"scheme": "fast"}, "one of accurate, paper"),
        ({"every": "4h"}, "--every is for tracks"),
        ({"baseline": "heath"}, "There are: forest, open"),
        ({"table_detail": float("nan")}, "--table-detail must be from"),
        ({"traits": pd.DataFrame({"species": ["b"], "size": [1]})}, "lacks 1 of the species"),
    ],
)
def test_faulty_options_are_refused_before_any_work(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        herdstream.fit_jsmm(data=tmp_path, **small_study() | options)
    assert not list(tmp_path.iterdir())
