"""The pages' figures, against animals whose speeds and habits are known."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import herdstream
from herdstream.models.baselines import median
from herdstream.records import messages
from herdstream.records.errors import InputError
from herdstream.records.site.settings import load_site
from herdstream.streams.dashboard import replies, view
from herdstream.streams.dashboard.animals import animal_page
from herdstream.streams.dashboard.stored import Stored
from herdstream.streams.web.grants import Grant
from support.service import eventually
from support.tables import START, START_US, at, observations_of, shaking
from support.web import serving

HOUR_S, DAY_S, DAYS = 3600, 86_400, 6
END_S = DAYS * DAY_S
SITE = """timezone = "Africa/Nairobi"
[herds.plane]
animals = ["lame", "quick", "steady", "lost"]
"""
TYPES = {
    "site": replies.SiteReply,
    "positions": replies.PositionsReply,
    "tracks": replies.TracksReply,
    "herd": replies.HerdReply,
    "animals": replies.AnimalsReply,
    "animal": replies.AnimalReply,
    "data-health": replies.HealthReply,
    "labels": replies.LabelsReply,
}


def walker(animal_id, y, speed_m_s, last_day_m_s=None, until_s=END_S):
    """East along a line, with a fix every 10 minutes."""
    seconds = np.arange(0, until_s, 600)
    last_day_s = np.maximum(seconds - (END_S - DAY_S), 0)
    x = speed_m_s * (seconds - last_day_s) + (last_day_m_s or speed_m_s) * last_day_s
    return pd.DataFrame({"animal_id": animal_id, "time": at(seconds), "x": x, "y": y})


def grazer(animal_id, hours_a_day):
    """A burst each hour, which is lively in the first hours of each day."""
    bursts = (
        shaking(animal_id, hour * HOUR_S + 60 + np.arange(52) / 8, 3.0 if hour % 24 < hours_a_day else 0.02)
        for hour in range(DAYS * 24)
    )
    return pd.concat(bursts)


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    (folder / "site.toml").write_text(SITE)
    seconds = np.arange(0, END_S + 1, 4 * HOUR_S)
    # Along the equator and over the antimeridian, at 0.01 degrees a fix.
    lon = (179.9 + seconds / (4 * HOUR_S) / 100 + 180) % 360 - 180
    tables = [
        walker("lame", 0.0, 0.1, 0.04).assign(battery_percent=lambda rows: np.linspace(40, 10, len(rows))),
        walker("quick", 10.0, 0.3).assign(battery_percent=90.0),
        walker("steady", 20.0, 0.2),
        walker("lost", 30.0, 0.2, until_s=DAY_S),
        walker("stray", 40.0, 0.2, until_s=DAY_S).assign(herd_id="strays"),
        walker("steady", 20.0, 0.2)[-2:],
        grazer("lame", 6),
        grazer("quick", 12),
        pd.DataFrame(
            {"herd_id": "alone", "animal_id": "a/b ?#", "time": at(seconds), "lon": lon, "lat": 0.0}
        ),
    ]
    herdstream.process(tables, folder / "data", site=folder / "site.toml")
    with serving(folder / "data", folder / "site.toml") as web:
        yield web


def read(web, name, **query):
    reply = web.ask("GET", f"/v1/{name}", web.admin, params=query)
    assert reply.status_code == 200, reply.text
    pydantic.TypeAdapter(TYPES[name]).validate_json(reply.content, strict=True, extra="forbid")
    return reply.json()


def test_the_site_lists_herds_that_were_only_processed(web):
    site = read(web, "site")
    herds = {each["herd_id"]: each for each in site["herds"]}
    assert site["timezone"] == "Africa/Nairobi"
    assert [
        (herds[name]["animals"], herds[name]["step_s"], herds[name]["live"]) for name in ("plane", "alone")
    ] == [
        (4, 600, False),
        (1, 4 * HOUR_S, False),
    ]
    assert [pd.Timestamp(herds["plane"][end]) for end in ("first", "last")] == list(at([0, END_S]))


def test_positions_are_the_last_fixes_up_to_a_time(web):
    def places(**query):
        (herd,) = read(web, "positions", herd="plane", **query)["herds"]
        assert herd["planar"] or not herd["x"]
        return dict(zip(herd["animal_id"], zip(herd["x"], herd["activity"], strict=True), strict=True))

    assert places(time=at([1799])[0].isoformat()) == {
        "lame": (120, "active"), "quick": (360, "active"), "steady": (240, None), "lost": (240, None),
    }  # fmt: skip
    assert places(time=START.timestamp() + 8 * HOUR_S)["lame"] == (2880, "resting")
    assert places()["lost"][0] == 0.2 * (DAY_S - 600)
    assert places(time="2001-01-01T00:00Z") == {}


def test_tracks_are_thinned_to_real_fixes_and_keep_the_newest(web, monkeypatch):
    monkeypatch.setattr("herdstream.streams.dashboard.positions.TRACK_POINTS", 60)
    tracks = {each["animal_id"]: each for each in read(web, "tracks", herd="plane", hours=24)["tracks"]}
    elapsed_s = np.array(tracks["quick"]["time_s"]) - START.timestamp()
    assert sorted(tracks) == ["lame", "quick", "steady"] and 15 <= len(elapsed_s) <= 20
    assert elapsed_s[0] >= END_S - DAY_S and elapsed_s[-1] == END_S - 600
    assert tracks["quick"]["x"] == pytest.approx(0.3 * elapsed_s)
    (lost,) = read(web, "tracks", herd="plane", animal="lost")["tracks"]
    assert lost["time_s"][-1] == START.timestamp() + DAY_S - 600


def test_an_animal_is_set_against_its_own_past_and_the_others(web):
    page = read(web, "animal", herd="plane", animal="lame")
    walked = page["measures"]["walked_m_h"]
    assert [walked[key] for key in ("day", "day_usual", "day_herd")] == pytest.approx(
        [144, 360, 900], rel=1e-3
    )
    assert walked["value"] == pytest.approx([360] * 24 + [144] * 24, rel=1e-3)
    # An hour is no part of its own baseline.
    assert walked["usual_low"] == walked["usual_high"] == pytest.approx([360] * 48, rel=1e-3)
    grazing = page["measures"]["grazing"]
    assert grazing["value"] == grazing["usual_low"] == ([1] * 6 + [0] * 18) * 2
    assert (grazing["day"], grazing["day_herd"]) == (0.25, 0.5)
    early = read(web, "animal", herd="plane", animal="lame", days=1, end=START.timestamp() + 3 * DAY_S)
    assert set(early["measures"]["walked_m_h"]["usual_low"]) == {None}


def test_longer_periods_begin_at_local_midnight(web):
    page = read(web, "animal", herd="plane", animal="lame", days=30)
    local = pd.to_datetime(page["time_s"], unit="s", utc=True).tz_convert("Africa/Nairobi")
    assert page["period_s"] == 3 * HOUR_S and set(local.hour % 3) == {0}


def test_a_silent_animals_page_is_of_its_last_days(web):
    page = read(web, "animal", herd="plane", animal="lost")
    assert pd.Timestamp(page["heard"]) == at([DAY_S - 600])[0]
    assert page["measures"]["walked_m_h"]["day"] == pytest.approx(720, rel=1e-3)


def test_one_animal_with_a_fix_every_four_hours_has_a_distance(web):
    page = read(web, "animal", herd="alone", animal="a/b ?#", days=3)
    (name, walked), metres_an_hour = *page["measures"].items(), 1113.195 / 4
    assert name == "walked_m_h" and page["period_s"] == 4 * HOUR_S and set(walked["herd"]) == {None}
    assert [walked["day"], walked["day_usual"]] == pytest.approx([metres_an_hour] * 2, rel=1e-4)
    herd = read(web, "herd", herd="alone")
    assert (
        herd["budget"]["shares"] == {} and herd["measures"]["time_s"] == herd["correlation"]["time_s"] == []
    )


def test_the_list_of_animals(web):
    listed = read(web, "animals", herd="plane")
    walked = listed["measures"]["walked_m_h"]
    assert listed["animal_id"] == ["lame", "lost", "quick", "steady"]
    assert walked["value"] == pytest.approx([144, None, 1080, 720], abs=0.1)
    assert walked["usual"] == pytest.approx([360, None, 1080, 720], abs=0.1)


def test_the_herds_page_agrees_with_the_exports(web):
    page = read(web, "herd", herd="plane", days=1)
    assert page["budget"]["overall"] == {"active": 0.375, "resting": 0.625}
    assert page["budget"]["shares"]["active"] == [1] * 6 + [0.5] * 6 + [0] * 12
    for table, series, column in (
        ("herd", "measures", "spread_m"),
        ("correlation", "correlation", "drift_high"),
    ):
        rows = web.export(table, herd="plane", start=page["start"])
        assert len(rows) > 100 and page[series]["values"][column] == pytest.approx(
            list(rows[column]), abs=1e-4
        )


def test_data_health(web):
    herds = {each["herd_id"]: each for each in read(web, "data-health")["herds"]}
    plane = herds["plane"]
    assert [each["animal_id"] for each in plane["silent"]] == ["lost"] and not herds["alone"]["silent"]
    assert [(each["animal_id"], each["battery_percent"]) for each in plane["batteries"]] == [
        ("lame", 10),
        ("quick", 90),
    ]
    assert plane["fix_flags"] == {"duplicate": 2} and plane["counts"]["low_batteries"] == 1
    assert [each["animal_id"] for each in herds["strays"]["unknown"]] == ["stray"]
    web.ask("POST", "/v1/observations", web.admin, content="no JSON")
    web.flush()
    assert len(read(web, "data-health")["dead_letters"]) == 1
    assert web.ask("GET", "/v1/data-health", web.token("staff")).json()["dead_letters"] is None


def test_a_late_file_replaces_what_was_cached(web):
    def walked():
        return read(web, "animal", herd="strays", animal="stray")["measures"]["walked_m_h"]["value"]

    before = walked()
    # A fix between each two of the second hour's, 80 m off the line, makes each step of 120 m one of 200 m.
    seconds = np.arange(HOUR_S + 300, 2 * HOUR_S - 600, 600)
    late = pd.DataFrame(
        {"herd_id": "strays", "animal_id": "stray", "time": at(seconds), "x": 0.2 * seconds, "y": 120.0}
    )
    assert web.ask(
        "POST", "/v1/files?name=late.csv", web.token("staff"), content=late.to_csv(index=False)
    ).is_success
    web.flush()
    assert before == pytest.approx([720] * 24, rel=1e-3)
    assert walked() == pytest.approx([720, 1200] + [720] * 22, rel=1e-3)


def test_naming_collars_and_their_herd_leaves_no_trace_of_the_old_names(tmp_path):
    (site := tmp_path / "site.toml").write_text("")
    time = (pd.Timestamp.now("UTC") - pd.Timedelta("10min")).isoformat()
    with serving(tmp_path / "data", site) as web:

        def on_map():
            return [(each["herd_id"], each["animal_id"]) for each in read(web, "positions")["herds"]]

        fixes = [{"device_id": collar, "time": time, "lon": 1.0, "lat": 52.0} for collar in ("41", "42")]
        web.ask("POST", "/v1/observations", web.admin, json=fixes)
        eventually(lambda: read(web, "site")["herds"] and read(web, "site")["herds"][0]["live"])
        named = 'deployments = [{ device = "41", animal = "Daisy" }]\n'
        site.write_text(named)
        eventually(lambda: on_map() == [("herd", ["42", "Daisy"])])
        site.write_text(named + '[herds.milkers]\nanimals = ["Daisy", "42"]')
        eventually(lambda: on_map() == [("milkers", ["42", "Daisy"])])
        assert [each["herd_id"] for each in read(web, "site")["herds"]] == ["milkers"]
        # As an old incident asks.
        (track,) = read(web, "tracks", herd="herd", animal="41")["tracks"]
        assert (track["herd_id"], track["animal_id"]) == ("milkers", "Daisy")


def test_pages_open_no_file_that_was_read_ahead(web, monkeypatch):
    stored = Stored(web.ingest.store)
    assert list(stored.read_ahead())
    monkeypatch.setattr(pq, "ParquetFile", None)
    seen = view.View(stored, {}, Grant("me", "admin"), START_US, None)
    assert "battery_percent" in animal_page(seen, "plane", "lame", 30, None)["measures"]


def test_the_rows_that_a_request_reads_are_limited(web, monkeypatch):
    for hour in range(4):
        rows = walker("w", 0.0, 0.1, until_s=4 * HOUR_S)[6 * hour :][:6].assign(herd_id="many")
        rows = rows.assign(time=rows["time"] + pd.Timedelta(days=30 * hour))
        herdstream.process(rows, web.data)
    (track,) = read(web, "tracks", herd="many", hours=744)["tracks"]
    monkeypatch.setattr(view, "MAX_ROWS", 5)
    (cut,) = read(web, "tracks", herd="many", hours=744)["tracks"]
    assert cut["time_s"][-1] == track["time_s"][-1] and min(np.diff(cut["time_s"])) == max(
        np.diff(cut["time_s"])
    )
    assert max(np.diff(track["time_s"])) > DAY_S


def test_an_unchanged_reply_is_not_sent_again(web):
    headers = {"Authorization": f"Bearer {web.admin}"}
    first = web.client.get("/v1/herd?herd=plane", headers=headers)
    again = web.client.get("/v1/herd?herd=plane", headers=headers | {"If-None-Match": first.headers["ETag"]})
    assert (first.headers["Content-Encoding"], again.status_code, again.content) == ("gzip", 304, b"")


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("herd", "herd: Field required"),
        ("herd?herd=none", "there is no herd 'none'"),
        ("herd?herd=plane&days=400", "days: "),
        ("herd?herd=plane&days=nan", "days: "),
        ("animal?herd=plane&animal=none", "has no animal 'none'"),
        ("positions?time=soon", "time: "),
        ("layers/none?herd=plane", "the layers are"),
    ],
)
def test_a_bad_query_is_told_why(web, path, words):
    reply = web.ask("GET", f"/v1/{path}", web.admin)
    assert reply.status_code == 400 and words in reply.json()["detail"]


@pytest.mark.parametrize("time", ["0001-01-01T00:00Z", "1970-01-01T00:00Z", "9999-12-31T23:59Z"])
def test_any_time_can_be_asked_for(web, time):
    for name in ("positions", "tracks", "herd", "animal"):
        read(web, name, herd="plane", animal="lame", time=time, end=time, days=1e-9)


def test_a_measurement_is_in_the_sites_time_and_shows_on_the_herds_page(web):
    def enter(**changes):
        entry = {"herd_id": "plane", "variable": "height_cm", "value": 12.5, "time": "2024-05-06T12:00"}
        return web.ask("POST", "/v1/measurements", web.token("staff", herd="plane"), json=entry | changes)

    mistakes = (
        {"time": "2999-01-01"},
        {"time": "noon"},
        {"value": "tall"},
        {"paddock": "none"},
        {"variable": ""},
        {"herd_id": None},
    )
    assert [enter(**each).status_code for each in mistakes] == [400] * len(mistakes)
    assert enter().json() == {"accepted": 1}
    web.flush()
    (found,) = read(web, "herd", herd="plane")["environment"]
    assert found["measured"] == {
        "time_s": [pd.Timestamp("2024-05-06T09:00Z").timestamp()],
        "values": {"value": [12.5]},
    }
    assert not any(each["live"] for each in read(web, "site")["herds"])


def test_labels_keep_to_a_tokens_animals(web):
    label = {
        "herd_id": "plane",
        "animal_id": "lame",
        "start": "2024-05-02T12:00",
        "end": "2024-05-02T12:10",
        "activity": "lying",
    }
    own, other = web.token("staff", herd="plane"), web.token("staff", herd="alone")
    assert web.ask("POST", "/v1/labels", own, json=label | {"end": label["start"]}).status_code == 400
    assert web.ask("POST", "/v1/labels", other, json=label | {"herd_id": "alone"}).status_code == 400
    label_id = web.ask("POST", "/v1/labels", own, json=label).json()["id"]
    assert [(each["id"], each["start"]) for each in read(web, "labels")["labels"]] == [
        (label_id, "2024-05-02T09:00:00Z")
    ]
    assert web.ask("GET", "/v1/labels", other).json() == {"labels": []}
    assert web.ask("DELETE", f"/v1/labels/{label_id}", own).status_code == 204
    assert read(web, "labels") == {"labels": []}


@given(arrays(float, (4, 5), elements=st.floats(-9, 9) | st.just(np.nan)), st.sampled_from([0, 1]))
def test_the_median_is_that_of_pandas(grid, axis):
    np.testing.assert_allclose(median(grid, axis), pd.DataFrame(grid).median(axis=axis), atol=1e-12)


@pytest.mark.parametrize(
    "tiles",
    [
        "https://a.org/{z}/{x}.png",
        "https://a.org;script-src/{z}/{x}/{y}",
        "https://me:secret@a.org/{z}/{x}/{y}",
        "/{z}/{x}/{y}",
    ],
)
def test_a_base_map_has_one_plain_host(tiles, tmp_path):
    (tmp_path / "site.toml").write_text(f'[dashboard]\nbase_map = "{tiles}"')
    with pytest.raises(InputError, match=r"dashboard\.base_map"):
        load_site(tmp_path / "site.toml")


def test_a_measurement_leaves_a_played_herd_on_its_own_clock(web):
    fixes = observations_of(walker("p", 0.0, 0.1, until_s=1800).assign(herd_id="played"))
    (frame,) = messages.pack(
        "played", {"fixes": fixes["fixes"].drop_columns("received_at")}, 0, START_US + 1800 * 10**6
    )
    web.ask("POST", "/v1/frames", web.admin, content=frame)
    eventually(lambda: "played" in web.ingest.log.latest.herds())
    entry = {"herd_id": "played", "variable": "height_cm", "value": 9, "time": START.isoformat()}
    assert web.ask("POST", "/v1/measurements", web.admin, json=entry).is_success
    web.flush()
    assert list(web.export("measurements", herd="played")["value"]) == [9]
    assert web.ingest.log._partition.state.engines["played"].played
