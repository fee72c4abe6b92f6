"""`correlate`, from tables to its report."""

import json

import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream import InputError
from support import shared
from support.regimes import BASELINE, START, Regime, as_fixes, simulate_regimes
from support.service import run

TWO_REGIMES = [Regime(60), BASELINE._replace(steps=60)]
INDICES = {"drift": "eta_dft", "diffusion": "eta_dif", "total": "eta_tot"}


def simulate(regimes=TWO_REGIMES, **options):
    return simulate_regimes(np.random.default_rng(3), regimes, **options)


def hours_of(result, key="start"):
    return [(pd.Timestamp(segment[key]) - START) / pd.Timedelta("1h") for segment in result["segments"]]


def test_the_greedy_method_gives_every_partition_of_corrmove():
    for name, case in json.loads(shared("correlation/expected.json").read_text())["cases"].items():
        path = shared(f"correlation/{name}")
        times_s = pd.read_csv(path)["t"]
        for partition in case["partitions"]:
            segments = herdstream.correlate(path, method="greedy", window=partition["W"])["segments"]
            assert [segments[0]["first_row"], *(each["last_row"] for each in segments)] == partition[
                "points"
            ], name
            for found, expected in zip(segments, partition["segments"], strict=True):
                assert (found["model"], found["steps"]) == (expected["selected"], expected["S"])
                assert pd.Timestamp(found["start"]).timestamp() == times_s[expected["first_row"]]
                fit = expected["models"][found["model"]]
                fit["eta_tot"] = fit.get("eta_tot_consistent", fit["eta_tot"])
                for ours, theirs in INDICES.items():
                    band = [found[ours + end] for end in ("", "_low", "_high")]
                    assert band == pytest.approx(fit[theirs], abs=1e-9), name


def test_the_buffalo_share_their_steps_just_when_they_are_together():
    tables = herdstream.correlate(shared("correlation/buffalo_pair.csv")).tables
    segments, distances = tables["segments"], tables["distances"].set_index("time")["pairwise_distance_m"]
    together = [distances[each.start : each.end].mean() < 1000 for each in segments.itertuples()]
    assert together == (segments["diffusion_low"] > 0.5).tolist()
    assert sum(together) == 3


def test_real_cows_with_stale_and_wild_fixes_are_not_cut_to_pieces():
    fixes = pd.read_csv(shared("group_gps/rumburk_cows.csv.gz"), usecols=["animal_id", "time", "lon", "lat"])
    segments = herdstream.correlate(fixes).tables["segments"]
    assert len(segments) <= 3
    assert (segments["total_high"] - segments["total_low"]).max() < 0.3


def test_the_command_writes_its_report_and_repeats_itself(tmp_path):
    as_fixes(simulate(), herd="<b>$x$").to_csv(tmp_path / "fixes.csv", index=False)
    done = run("correlate", tmp_path / "fixes.csv", "--window", 20, "--json", "--out", tmp_path / "out")
    result = json.loads(done.stdout)
    assert result == herdstream.correlate(tmp_path / "fixes.csv", window="20")
    assert (hours_of(result), hours_of(result, "end")) == ([0, 60], [60, 120])
    assert [each["stability"] for each in result["segments"]] == [None, 1.0]
    last = result["segments"][1]
    assert [last[index] for index in INDICES] == pytest.approx(BASELINE.indices, abs=0.05)
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("data:image/png") == 2
    assert "<b>$x$" not in page
    assert len(pd.read_csv(tmp_path / "out/segments.csv")) == 2


def test_unsynchronised_collars_in_degrees_that_lose_fixes_join_and_leave():
    regimes = [Regime(400, sigma=0.4), Regime(400, (0.4, 0.4), 0.4, 0.1)]
    positions = 50 * simulate(regimes, animals=12)
    positions[:200, :3] = positions[600:, 3:6] = np.nan
    fixes = as_fixes(positions, np.random.default_rng(0), phases=5, loss=0.1)
    fixes["lon"], fixes["lat"] = (fixes.pop("x") / 111_320 + 359.98) % 360 - 180, fixes.pop("y") / 110_574
    result = herdstream.correlate(fixes)
    assert result["herds"]["herd"]["step_s"] == 3600
    assert hours_of(result) == pytest.approx([0, 80], abs=2)
    assert result["segments"][1]["total"] == pytest.approx(BASELINE.indices[2], abs=0.06)


def test_persistent_tracks_get_a_longer_step_unless_one_is_given():
    fixes = as_fixes(simulate([Regime(1500, rho=1.0)], animals=4, persistence=0.6), interval_s=60)
    assert herdstream.correlate(fixes)["herds"]["herd"]["step_s"] == 240
    facts = herdstream.correlate(fixes, step="10m", window="3h")["herds"]["herd"]
    assert (facts["step_s"], facts["steps"], facts["window"]) == (600, 150, 19)


def test_no_step_spans_a_long_gap():
    positions = simulate([BASELINE._replace(steps=120)])
    positions[40:42] = positions[60:90] = np.nan
    (segment,) = herdstream.correlate(as_fixes(positions))["segments"]
    assert segment["steps"] == 120 - 2 - 31


def test_distances_are_those_on_paper():
    days = np.arange(12 * 24 + 1)[:, None, None] / 24
    positions = days * np.array([[1000.0, 0], [1000, 0], [1000, 0]]) + [[0, 0], [0, 30], [0, 70]]
    result = herdstream.correlate(as_fixes(positions))
    distances = result.tables["distances"]
    assert distances[["pairwise_distance_m", "daily_distance_m"]].to_numpy() == pytest.approx(
        np.tile([40, 1000], (12, 1))
    )
    assert [each["note"] for each in result["segments"]] == ["identical tracks"]


def test_each_herd_is_analysed_alone_also_from_the_archive(tmp_path):
    fixes = [as_fixes(simulate(animals=3), herd="a"), as_fixes(simulate([Regime(30)], animals=2), herd="b")]
    fixes.append(as_fixes(simulate([Regime(30)], animals=1), herd="c"))
    result = herdstream.correlate(fixes)
    assert [each["herd_id"] for each in result["segments"]] == ["a", "a", "b"]
    assert "two animals" in result["skipped"]["c"]
    herdstream.process(fixes, tmp_path)
    assert herdstream.correlate(data=tmp_path)["segments"] == result["segments"]
    assert herdstream.correlate(data=tmp_path, herd="b")["segments"] == result["segments"][2:]


def test_a_wide_table_reads_like_a_plain_one(tmp_path):
    positions = simulate(animals=3)
    wide = pd.DataFrame({"Date": START + pd.to_timedelta(range(len(positions)), unit="h")})
    for axis, name in enumerate("XY"):
        wide[[f"{name}.herd-{animal:03}" for animal in range(3)]] = positions[:, :, axis]
    wide.to_csv(tmp_path / "wide.csv", sep=";", decimal=",", index=False)
    result = herdstream.correlate(tmp_path / "wide.csv")
    pd.testing.assert_frame_equal(
        result.tables["segments"], herdstream.correlate(as_fixes(positions)).tables["segments"]
    )
    assert result["inputs"] == ["wide.csv"]
    with pytest.raises(InputError, match=r"X\.herd-002 has no partner"):
        herdstream.correlate(wide.iloc[:, :-1])


WALK = simulate([Regime(120)], animals=3)
AWKWARD = {
    "nobody moves": np.ones_like(WALK) * np.arange(1, 4)[:, None],
    "they stop": WALK[np.minimum(np.arange(121), 60)],
    "one step in all": WALK[(np.arange(121) > 60).astype(int)],
    "one of three moves": 1 + WALK * [[1], [0], [0]],
    "mirror images": np.concatenate([WALK[:, :1], -WALK[:, :1]], axis=1),
    "four steps": WALK[:5],
}


@pytest.mark.parametrize("method", ["optimal", "greedy"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_tracks_give_ordered_bands(name, method):
    segments = herdstream.correlate(as_fixes(AWKWARD[name]), method=method).tables["segments"]
    for index in INDICES:
        assert (np.diff(segments[[f"{index}_low", index, f"{index}_high"]]) >= 0).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"window": 2}, "--window"),
        ({"window": "wide"}, "no length of time"),
        ({"window": "2h"}, "under 4 steps"),
        ({"step": "1m"}, "shorter than the fix interval of 1 h"),
        ({"step": "30d"}, "4 are needed"),
        ({"method": "best"}, "--method"),
        ({"penalty": float("nan")}, "--penalty"),
        ({"animals": ["herd-000"]}, "two animals"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_reason(options, words):
    with pytest.raises(InputError, match=words):
        herdstream.correlate(as_fixes(WALK), **options)
