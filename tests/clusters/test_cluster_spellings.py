"""Counts and traits as people type them."""

import unicodedata

import pandas as pd
import pytest

import herdstream

QUICK = {"model": "paper", "method": "variational", "chains": 1}
NAMES = ["Zoë", "b", "c", "d", "e", "f"]
LONG = pd.DataFrame({"animal_id": NAMES * 2, "site": (["étang"] * 3 + ["ford"] * 3) * 2, "count": "20"})


def with_cell(table, column, value):
    return table.assign(**{column: [value, *table[column][1:]]})


def test_a_split_accent_a_total_and_a_blank_read_as_meant(tmp_path):
    table = with_cell(LONG, "site", unicodedata.normalize("NFD", "étang"))
    table.loc[12], table.loc[13] = ["b", "ford", "NA"], ["Total", None, "240"]
    traits = pd.DataFrame(
        {"animal_id": [unicodedata.normalize("NFD", each) for each in NAMES], "kg": range(6)}
    )
    fit = herdstream.fit_clusters(table, tmp_path, traits=traits, **QUICK)
    assert fit["sites"] == 2 and fit.tables["membership"]["visits"].tolist() == [40] * 6
    assert (
        fit["traits"]["kg"]["animals"] == 6 and "Counts that are empty or NA are taken for 0." in fit["notes"]
    )


@pytest.mark.parametrize(
    "typed", ["FORD", "ford.", unicodedata.lookup("FULLWIDTH LATIN SMALL LETTER F") + "ord"]
)
def test_a_site_in_two_spellings_is_refused(tmp_path, typed):
    with pytest.raises(herdstream.InputError, match=f"{typed!r} and 'ford' look like one"):
        herdstream.fit_clusters(with_cell(LONG, "site", typed), tmp_path, **QUICK)


def test_a_trait_that_is_mistyped_says_so(tmp_path):
    traits = pd.DataFrame({"animal_id": NAMES, "kg": ["about 9", *"12345"], "sex": list("Fffmmm")})
    fit = herdstream.fit_clusters(LONG, tmp_path, traits=traits, **QUICK)
    notes = " ".join(fit["notes"])
    assert "kg has too many classes to test (animal Zoë: 'about 9' is not a number" in notes
    assert "'F' and 'f' are taken for two classes of sex" in notes


def test_a_total_with_no_rows_above_it_is_refused(tmp_path):
    (path := tmp_path / "counts.csv").write_text("animal_id,site,count\nTotal,,0\n")
    with pytest.raises(herdstream.InputError, match="site"):
        herdstream.fit_clusters(path, tmp_path / "data", **QUICK)
