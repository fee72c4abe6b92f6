"""`fit clusters` on counts, as users save them."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import herdstream
from herdstream import InputError
from herdstream.cli.main import app
from support import shared
from support.space_use import count_table, draw_counts, scenario

WIDE = "animal_id,north,mid,south\na,30,2,0\nb,28,1,0\nc,25,3,0\nd,0,2,31\ne,0,1,29\n"
GROUPS = {"a": 1, "b": 1, "c": 1, "d": 2, "e": 2}


@pytest.fixture
def fit(tmp_path):
    def fitted(table, **options):
        if isinstance(table, str):
            (tmp_path / "counts.csv").write_text(table)
            table = tmp_path / "counts.csv"
        return herdstream.fit_clusters(table, tmp_path / "data", **{"chains": 1, "sweeps": 20} | options)

    return fitted


def long_form():
    rows = [line.split(",") for line in WIDE.split()]
    return pd.DataFrame(rows[1:], columns=rows[0]).melt("animal_id", var_name="site", value_name="count")


def test_the_command_prints_the_contract(tmp_path, monkeypatch):
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    (tmp_path / "counts.csv").write_text(WIDE)
    command = [
        "fit",
        "clusters",
        str(tmp_path / "counts.csv"),
        "--data",
        str(tmp_path / "data"),
        "--sweeps",
        "30",
    ]
    printed = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert (printed["groups"], printed["membership"]) == (2, GROUPS)
    assert "Group 2: d, e" in CliRunner().invoke(app, command).stdout


@pytest.mark.parametrize(
    "table",
    [
        "Counts of 2024;;;\n\n" + WIDE.replace(",", ";").replace("animal_id", "Animal ID").replace(";0", ";"),
        WIDE.replace("north,mid,south", "1,2,3"),
        WIDE.replace("north,mid,south", "x,y,z"),
        WIDE.replace("animal_id", '""'),
        "".join(f"{at or ''},{line}\n" for at, line in enumerate(WIDE.split())),
        "".join(
            f"{line},{total}\n"
            for line, total in zip(WIDE.split(), ["Total", 32, 29, 28, 33, 30], strict=True)
        )
        + "Total,83,9,60,152\n",
        WIDE.replace("30,", "30.0,") + "nobody,0,0,0\n",
        long_form().to_csv(index=False),
        long_form().assign(date="2024-05-01", lon=1.0, lat=2.0).to_csv(index=False),
        long_form().loc[lambda table: table.index.repeat(table["count"].astype(int))].drop(columns="count"),
        long_form().astype({"count": int}).pivot(index="animal_id", columns="site", values="count"),
    ],
    ids=range(11),
)
def test_any_layout_gives_the_same_counts(fit, table):
    found = fit(table)
    assert (found["membership"], found["sites"]) == (GROUPS, 3)
    assert found.tables["membership"].set_index("animal_id")["visits"].sort_index().tolist() == [
        32,
        29,
        28,
        33,
        30,
    ]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (WIDE.replace("28", "-1"), {}, "animal b, column north: '-1' is no count"),
        (WIDE.replace("28", "0.4"), {}, "whole number"),
        (WIDE.replace("28", "lots"), {}, "animal b, column north: 'lots' is not a number"),
        (WIDE + "a,1,1,1\n", {}, "'a' is in more than one row"),
        (WIDE + ",1,1,1\n", {}, "has no animal_id"),
        (WIDE.replace("mid", "north"), {}, "'north' is there twice"),
        ("animal_id,north,south\n", {}, "no rows"),
        ("animal_id,north,south\na,1,2\n", {}, "two animals or more"),
        ("animal_id,lon,lat\na,1,2\nb,3,4\n", {}, "no column time"),
        ("animal_id,colour\na,red\nb,dun\n", {}, "neither counts nor tracks"),
        (WIDE, {"grid": 100}, "--grid is for tracks"),
        (WIDE, {"period": "year"}, "no column 'year'"),
        (WIDE, {"alpha": float("nan")}, "--alpha must be"),
        (WIDE, {"traits": pd.DataFrame({"animal_id": ["z"], "sex": ["f"]})}, "names none of the animals"),
    ],
)
def test_bad_input_is_named(fit, table, options, message):
    with pytest.raises(InputError, match=message):
        fit(table, **options)


def test_the_invader_is_named_and_shared_sites_are_critical(fit):
    rng = np.random.default_rng(0)
    before, after = (
        count_table(draw_counts(rng, scenario(name), 250, 20)[0]) for name in ("before", "invaded")
    )
    found = fit(pd.concat([after.assign(period=2010), before.assign(period=2005)]))
    resident, invader = found["membership"]["a0"], found["membership"]["a499"]
    assert (found["groups"], found["periods"]) == (2, ["2005", "2010"])
    assert sorted(found["critical_sites"]) == ["s25", "s26"]
    ((invasion),) = found["invasions"]
    assert (invasion["group"], invasion["into"]) == (invader, resident)
    assert invasion["gain"] == pytest.approx(0.48, abs=0.02)
    changed = found.tables["shifts"].set_index("group")["changed_sites"]
    assert changed[invader] == 50 and changed[resident] <= 4


def test_a_group_that_is_not_seen_later_has_no_data(fit):
    found = fit(WIDE, later=pd.DataFrame({"animal_id": ["a", "new"], "north": [20, 5], "lake": [3, 9]}))
    assert [each["has_data"] for each in found["shifts"]] == [True, False]
    assert (found["left_out"], found["invasions"]) == (["new"], [])


def test_intervals_cover_the_rates_of_unlike_members(fit):
    rng = np.random.default_rng(1)
    rates = rng.dirichlet(np.ones(50), 4)
    found = fit(count_table(draw_counts(rng, rates, 15, 2000, 50)[0]))
    table = found.tables["visitation"]
    assert 0.9 <= ((table["low"] <= rates.ravel()) & (rates.ravel() <= table["high"])).mean() < 1
    draws = found.tables["rate_draws"].groupby("group").mean().filter(like="rate_")
    assert draws.to_numpy().ravel() == pytest.approx(table["rate"].to_numpy(), abs=0.003)
    assert (found.tables["draws"]["animals_1"] == 15).all()


def test_traits_that_go_with_groups_are_told_from_those_that_do_not(fit):
    rng = np.random.default_rng(2)
    counts, group = draw_counts(rng, scenario("A"), 15, 30)
    table = count_table(counts).assign(born=2000 + 3 * group + rng.integers(0, 4, 60))
    traits = pd.DataFrame(
        {"Animal": table["animal_id"], "sex": ["f", "m"] * 30, "origin": np.where(group, "$x", "y$")}
    )
    found = fit(table, traits=traits)
    assert found["sites"] == 50
    assert found["traits"]["origin"]["strength"] == pytest.approx(1)
    assert found["traits"]["born"]["p_value"] < 0.01 and found["traits"]["sex"]["p_value"] > 0.5


def test_a_refit_keeps_the_numbers(fit):
    rng = np.random.default_rng(3)
    table = count_table(draw_counts(rng, scenario("A"), [20, 15, 10, 30], 30)[0])
    first = fit(table[:45])["membership"]
    second = fit(table[12:])["membership"]
    assert [first[name] for name in ("a15", "a20", "a40")] == [1, 2, 3]
    assert [second[name] for name in ("a15", "a20", "a40", "a50")] == [1, 2, 3, 4]
    strangers = fit(table[12:].assign(animal_id=lambda own: "new " + own["animal_id"]))["membership"]
    assert list(strangers.values()) == list(second.values())
    assert fit(table[12:], renumber=True)["membership"]["a50"] == 1


def test_bird_months_group_by_bird_without_filling_every_group(fit):
    found = fit(shared("clusters/kite_month_counts.csv"), unit=["bird", "month"], trait_columns=["bird"])
    assert found["animals"] == 70 and 4 <= found["groups"] <= 16
    assert found["traits"]["bird"]["strength"] > 0.7
