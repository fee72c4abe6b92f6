import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import herdstream
from support import ROOT, shared
from support.service import run
from support.tables import assert_same, at, shaking, wandering

CONTRACT = {
    "fixes": "animal_id,time,lon,lat,flag",
    "activity": "animal_id,time,activity,confidence,model",
    "herd": "herd_id,time,animals,speed_m_s,spread_m,polarisation,elongation,tilt,directedness",
    "correlation": "herd_id,time,model,drift,drift_low,drift_high,diffusion,diffusion_low,diffusion_high,total",
    "environment": "herd_id,time,variable,estimate,low,high,model",
    "features": "animal_id,time,herd_id",
    "gps_features": "animal_id,time,herd_id",
    "hourly": "animal_id,time,herd_id",
    "measurements": "herd_id,paddock,time,variable,value",
}


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("farm")
    simulated = run("simulate", "--animals", 3, "--hours", 0.5, "--format", "csv", "--out", folder)
    pd.DataFrame(
        {"herd_id": "simulated-herd-1", "time": ["2024-06-01T06:10:00Z"], "variable": "grass", "value": 1}
    ).to_csv(folder / "grass.csv", index=False)
    processed = run("process", *simulated.stdout.split(), folder / "grass.csv", "--data", folder / "data")
    assert "activity 1,800" in processed.stdout, processed.stderr
    return folder / "data"


@pytest.mark.parametrize("table", CONTRACT)
def test_exports_have_their_columns_and_match_python(farm, table):
    text = run("export", table, "--data", farm).stdout
    assert text.startswith(CONTRACT[table])
    found, expected = pd.read_csv(io.StringIO(text), parse_dates=["time"]), herdstream.export(table, farm)
    numbers = ["herd_id", "time", *expected.select_dtypes("number")]
    assert len(expected)
    assert_same(found[numbers], expected[numbers])


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1", 'a,"b"', "../x"]
    herdstream.process(
        wandering(3, np.arange(1)).assign(animal_id=names, herd_id="../../h"), tmp_path / "data"
    )
    for suffix in ("csv", "parquet"):
        run("export", "fixes", "--data", tmp_path / "data", "--out", tmp_path / f"fixes.{suffix}", check=True)
    assert set(pd.read_csv(tmp_path / "fixes.csv")["animal_id"]) == {"'=1+1", 'a,"b"', "../x"}
    assert set(pd.read_parquet(tmp_path / "fixes.parquet")["animal_id"]) == set(names)


def test_inspect_reports_a_dirty_goat():
    found = json.loads(run("inspect", shared("group_gps/goats16/01.csv"), "--json").stdout)
    assert found["flagged"] == {"bad_time": 2, "missing_value": 2, "duplicate": 1}
    assert (found["format"], found["animals"], found["fixes"], found["samples"]) == ("csv", 1, 3595, 0)
    assert (found["first_time"], found["last_time"]) == ("2015-09-10T07:00:00Z", "2015-09-10T07:59:59Z")
    assert found["first_fix"] == {"lon": 15.76468, "lat": -22.379572}


def test_a_bad_file_names_its_line_and_nothing_is_stored(tmp_path):
    wandering(2, np.arange(5)).to_csv(tmp_path / "good.csv", index=False)
    (tmp_path / "bad.csv").write_text(
        "animal_id,time,lon,lat\na,2024-05-01T08:00:00Z,1,2\na,2024-05-01T08:00:01Z,1,north\n"
    )
    failed = run("process", tmp_path / "good.csv", tmp_path / "bad.csv", "--data", tmp_path / "data")
    assert failed.returncode == 1
    assert "bad.csv, line 3, column lat: 'north'" in failed.stderr
    assert "Traceback" not in failed.stderr
    assert herdstream.export("fixes", tmp_path / "data").empty


def test_export_from_the_wrong_folder_says_so(tmp_path):
    assert "holds no herdstream data" in run("export", "herd", "--data", tmp_path).stderr


def test_an_hour_keeps_its_model_until_told_otherwise(tmp_path):
    def hour(number):
        seconds = number * 3600 + np.arange(1200) / 10
        moving = seconds % 60 < 30
        animals = [shaking(name, seconds + 3480 * (number == 0), np.where(moving, 2, 0.02)) for name in "ab"]
        return pd.concat(frame.assign(activity=np.where(moving, "grazing", "lying")) for frame in animals)

    def models():
        activity = herdstream.export("activity", tmp_path)
        return activity.groupby(activity["time"] >= at([3600])[0])["model"].unique().map(list).tolist()

    herdstream.process(hour(0), tmp_path)
    assert herdstream.fit_activity(data=tmp_path, publish=True)["mean_recall"] > 0.9
    herdstream.process(hour(1), tmp_path)
    herdstream.recompute(tmp_path)
    assert models() == [["label-free"], ["activity-1"]]
    herdstream.recompute(tmp_path, reclassify=True)
    assert models() == [["activity-1"], ["activity-1"]]


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs(route, tmp_path):
    goats = sorted(shared("group_gps/goats16").glob("*.csv"))
    if not shutil.which("git") or not (ROOT / ".git").exists():
        pytest.skip("this needs git and a clone")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    alone = ["--no-deps", "--no-build-isolation", "--no-index"]
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        subprocess.run([*pip, "wheel", *alone, "--wheel-dir", tmp_path, source], check=True)
        (source,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", *alone, "--target", tmp_path / "site", source], check=True)
    # -S leaves out the hook of the editable install, so that only the copy can be found.
    libraries = os.pathsep.join(
        [str(tmp_path / "site"), *(path for path in sys.path if "site-packages" in path)]
    )
    # Each copy would compile every kernel, so only the wheel, which is built from the same clone, does that.
    arguments = ["process", *goats] if route == "wheel" else ["--help"]
    command = [sys.executable, "-S", tmp_path / "site" / "bin" / "herdstream", *arguments]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": libraries}, capture_output=True, text=True
    )
    assert ("herd 59" if route == "wheel" else "backtest") in done.stdout, done.stderr
    assert ("Compiling" in done.stderr) == (route == "wheel")
    assert (tmp_path / "site/herdstream/streams/dashboard/static/pages/map.js").exists()


def test_a_classifier_is_not_used_on_two_axes_or_at_a_far_lower_rate(tmp_path):
    seconds = np.arange(0, 120, 1 / 32)
    moving = seconds % 60 < 30
    labelled = [
        shaking(name, seconds, np.where(moving, 2, 0.02)).assign(activity=np.where(moving, "go", "stop"))
        for name in "ab"
    ]
    herdstream.fit_activity(labelled, tmp_path, publish=True)
    seconds = seconds[:960]
    collars = [
        shaking("same", seconds),
        shaking("slow", seconds[::4]),
        shaking("flat", seconds).drop(columns="acc_z"),
    ]
    herdstream.process(collars, tmp_path)
    found = (
        herdstream.export("activity", tmp_path).groupby(["animal_id", "model", "activity"]).size().to_dict()
    )
    assert found == {
        ("same", "activity-1", "go"): 10,
        ("slow", "label-free", "active"): 10,
        ("flat", "label-free", "active"): 10,
    }
