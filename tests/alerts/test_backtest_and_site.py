"""Settings, and the rules as `process` and `backtest` run them."""

import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

import herdstream
from herdstream.cli.main import app
from herdstream.records.site.settings import load_site
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import Store
from support import ROOT, shared
from support.watching import Herd, box


def write_site(folder, text, name="site.toml"):
    zones = {"farm": box(-100, -100, 100, 100), "maize": box(250, -200, 600, 200)}
    zones["village"] = {"type": "Point", "coordinates": [36.1, 0]}
    features = [
        {"type": "Feature", "properties": {"name": each}, "geometry": shape} for each, shape in zones.items()
    ]
    (folder / "zones.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('off = ["immobil"]', "alerts.off: there is no rule 'immobil'. The rules are battery_low"),
        ('stay_inside = ["ranch"]', "no zone or paddock is named 'ranch'. There are farm, maize, village"),
        ('keep_out = ["village"]', "'village' is no polygon"),
        ("immobile_hours = nan", "alerts.immobile_hours"),
        ("imobile_hours = 4", "imobile_hours"),
        ("[alerts.herds.dry]\ngrazing_drop = 30", "grazing_drop: Expected `float` < 1"),
    ],
)
def test_mistakes_are_named(tmp_path, text, said):
    with pytest.raises(herdstream.InputError, match=re.escape(said)):
        load_site(write_site(tmp_path, f'[alerts]\nzones = "zones.geojson"\n{text}'))


def test_the_manuals_example_and_who_has_the_last_word(tmp_path):
    example = re.search(r"```toml\n(.*?)```", (ROOT / "docs/alerts.md").read_text(), re.S)[1]
    alerts = load_site(
        write_site(tmp_path, example + "[alerts.herds.den]\nimmobile_hours = 70")
    ).roster.alerts
    asked = [("milkers", "cattle"), ("pride", "Lion"), ("den", "lion")]
    assert [alerts.limits(*each).immobile_hours for each in asked] == [None, 48, 70]
    assert alerts.limits("steers", None).off == ("oestrus",)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """One animal falls, and another visits the maize."""
    herd, folder = Herd(5, days=3, step_min=30), tmp_path_factory.mktemp("backtest")
    herd.xy_m[0, herd.during(54, 63)] = 0
    herd.xy_m[1, herd.during(30, 31.4), 0] += 400
    herdstream.process(herd.tables()["fixes"].drop_columns("flag").to_pandas(), data=folder)
    return folder


def test_a_backtest_shows_what_comes_goes_and_stays_and_writes_nothing(data, tmp_path):
    assert herdstream.export("alerts", data).rule.tolist() == ["immobile"]
    assert herdstream.backtest(data).change.tolist() == ["stays"]
    number, text = Snapshot(Store(data)).number, '[alerts]\nzones = "zones.geojson"\nkeep_out = ["maize"]\n'
    later = herdstream.backtest(data, site=write_site(tmp_path, text + "immobile_hours = 7"))
    assert later[["change", "rule"]].to_numpy().tolist() == [
        ["comes", "forbidden_zone"],
        ["stays", "immobile"],
    ]
    assert (later.raised_after - later.raised_before)[1] == np.timedelta64(2, "h")

    site = write_site(tmp_path, text + "immobile_hours = 12")
    arguments = ["backtest", "--data", str(data), "--site", str(site)]
    found = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert found["rules"] == {
        "forbidden_zone": {"comes": 1, "goes": 0, "stays": 0},
        "immobile": {"comes": 0, "goes": 1, "stays": 0},
    }
    assert found["incidents"] == {"before": 1, "after": 1} and len(found["alerts"]) == 2
    assert re.search("goes .* a0 has not moved", CliRunner().invoke(app, arguments).stdout)
    assert herdstream.backtest(data, site=site, start=later.opened[1]).change.tolist() == ["goes"]
    assert herdstream.backtest(data, site=site, end="2020-01-01").empty
    assert Snapshot(Store(data)).number == number
    with pytest.raises(herdstream.InputError, match="has no herd 'sheep'"):
        herdstream.backtest(data, herd="sheep")


def test_changing_only_alert_settings_recomputes_nothing(tmp_path):
    fixes = Herd(2, days=0.2).tables()["fixes"].drop_columns("flag").to_pandas()
    herdstream.process(fixes, data=tmp_path / "data")
    site = write_site(tmp_path, '[alerts]\nzones = "zones.geojson"\nstay_inside = ["farm"]')
    assert herdstream.recompute(tmp_path / "data", site=site).empty
    assert Snapshot(Store(tmp_path / "data")).census.resolver.roster.alerts.stay_inside == ("farm",)


def test_a_real_bird_on_its_nest_is_left_alone(tmp_path):
    herdstream.process(shared("formats/movebank_gps_albatross_envdata.csv"), data=tmp_path)
    assert herdstream.export("alerts", tmp_path).empty
