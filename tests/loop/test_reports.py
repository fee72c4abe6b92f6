import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream.offline.jobs.finish import check_out, finish, finish_fit
from herdstream.offline.jobs.inputs import Provenance, Source, job_inputs
from herdstream.offline.jobs.report import Report, as_label
from herdstream.records.errors import InputError
from herdstream.records.reading.options import ReadOptions
from herdstream.records.sheets.side_tables import read_side_table, side_numbers
from herdstream.streams.progress import no_progress
from support.tables import wandering

HOSTILE = "<img src=x onerror=alert(1)> $\\nonsense$"
NOTHING = Provenance([], {}, 0, False)


def report_of(frame):
    report = Report(HOSTILE)
    report.text(HOSTILE)
    report.table(f"../{HOSTILE}", frame, HOSTILE)
    report.figure("plot", lambda figure: figure.subplots().set_title(as_label(HOSTILE)), HOSTILE)
    return report


def test_users_text_stays_text_in_the_page_the_tables_and_the_file_names(tmp_path):
    frame = pd.DataFrame({"animal": [HOSTILE, "=1+1"], "value": [np.nan, -2.5]})
    finish({"best": np.float32("nan")}, report_of(frame), NOTHING, out=tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<img src=x" not in page and page.count("&lt;img src=x") >= 4
    assert "data:image/png" in page and "http" not in page.replace("http-equiv", "").split("base64")[0]
    [table] = tmp_path.rglob("*.csv")
    assert table.parent.name == "out"
    assert pd.read_csv(table).fillna(0).to_numpy().tolist() == [[HOSTILE, 0], ["'=1+1", -2.5]]
    assert json.loads((tmp_path / "out" / "result.json").read_text())["best"] is None


def test_a_report_that_fails_leaves_no_version_and_the_earlier_report(tmp_path):
    report = Report("Broken")
    report.figure("plot", lambda _: 1 / 0)
    (tmp_path / "report.html").write_text("earlier")
    with pytest.raises(ZeroDivisionError):
        finish_fit("activity", {}, report, NOTHING, {}, None, data=tmp_path / "data", out=tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("report.html", "earlier")]


def test_a_report_never_replaces_its_own_input(tmp_path):
    counts = tmp_path / "counts.csv"
    counts.write_text("a,b\n1,2\n")
    report = Report("Counts")
    report.table("counts", pd.DataFrame({"c": [3]}))
    with pytest.raises(InputError, match="would replace its input"):
        finish({}, report, Provenance([Source.of(counts)], {}, 0, False), out=tmp_path)
    assert counts.read_text() == "a,b\n1,2\n"
    read = Provenance([Source.of(counts)], {}, 0, False)
    with pytest.raises(InputError, match="would replace its input"):
        finish_fit("activity", {}, report, read, {}, None, data=tmp_path / "data", out=tmp_path)
    assert not (tmp_path / "data").exists()
    with pytest.raises(InputError, match="is a file"):
        check_out(counts / "report")


def test_a_job_gets_the_fixes_that_the_engine_calls_good(tmp_path, monkeypatch):
    monkeypatch.setattr("herdstream.records.storage.merging.SLICE_ROWS", 100)
    fixes = wandering(3, np.arange(0, 3000, 10)).assign(species="cattle")
    fixes.loc[100, "lon"] += 1
    fixes.loc[200, ["lon", "lat"]] = 0
    herdstream.process(pd.concat([fixes, fixes[:5]]), tmp_path)
    stored = herdstream.export("fixes", tmp_path)
    good = stored[stored["flag"].fillna("") == ""].sort_values(["animal_id", "time"])
    with job_inputs([], tmp_path, ReadOptions(), no_progress) as inputs:
        found = inputs.fixes()
    assert len(found) == len(fixes) - 2 and set(found["species"]) == {"cattle"}
    np.testing.assert_array_equal(found["lon"], good["lon"])


@pytest.mark.parametrize(
    "text",
    [
        "bird,1,2\nx,1.5,\ny,3,4\n",
        "Counts, by site\n\nbird;1;2\nx;1,5;NA\n;;\ny;3;4\n",
        "\ufeffVisits\t\t\r\nbird\t1\t2\r\nx\t1.5\t\r\n\r\ny\t3\t4\r\n",
    ],
)
def test_a_side_table_reads_alike_however_it_was_saved(tmp_path, text):
    Path(tmp_path, "counts.csv").write_bytes(text.encode())
    table = read_side_table(tmp_path / "counts.csv")
    assert list(table.columns) == ["bird", "1", "2"] and table["bird"].tolist() == ["x", "y"]
    np.testing.assert_array_equal([side_numbers(table, name) for name in "12"], [[1.5, 3], [np.nan, 4]])


def test_a_side_table_names_the_cell_that_is_no_number():
    with pytest.raises(InputError, match="row 2 below the header, column mass: 'heavy' is not a number"):
        side_numbers(read_side_table(pd.DataFrame({"mass": ["1", "heavy"]})), "mass")
