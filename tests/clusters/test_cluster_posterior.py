"""What a clustering says of its own doubt."""

import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream import InputError
from herdstream.offline.jobs.finish import Result
from herdstream.offline.jobs.report import Report

SITES = ["lake", "marsh", "dune", "ford"]


def counts(*rows):
    return pd.DataFrame(rows, columns=SITES).assign(animal_id=[f"a{each}" for each in range(len(rows))])


@pytest.mark.parametrize(("method", "shape"), [("mcmc", (2, 150)), ("variational", (1, 20))])
def test_the_posterior_holds_the_draws_of_the_tables(tmp_path, method, shape):
    table = counts(*[[40, 0, 0, 10]] * 3, *[[0, 30, 20, 0]] * 2, [1, 1, 0, 0])
    fit = herdstream.fit_clusters(table, tmp_path, model="paper", method=method, chains=2, sweeps=300)
    posterior = fit.posterior()
    assert posterior["rate"].shape == (*shape, fit["groups"], 4)
    # Dirichlet(0.1 + counts), give or take the last animal.
    assert float(posterior["rate"].sel(group=1, site="lake").mean()) == pytest.approx(0.8, abs=0.03)
    assert ((posterior["membership"] == 1).sum("animal_id") == posterior["animals_1"]).all()
    if method == "mcmc":
        own = posterior["membership"].sel(animal_id="a5") == fit["membership"]["a5"]
        assert float(own.mean()) == pytest.approx(fit.tables["membership"]["probability"].iloc[-1])
        assert np.array_equal(posterior["log_score"].values.ravel(), fit.tables["draws"]["log_score"])
    with pytest.raises(InputError, match=r"no figure 'map'\. There are: visitation"):
        fit.figure("map")


def test_any_table_of_draws_is_a_posterior():
    draws = pd.DataFrame({"chain": [0, 0, 1, 1], "draw": [0, 1, 0, 1], "rho": [0.1, 0.2, 0.3, 0.4]})
    posterior = Result({}, Report("A fit", {"draws": draws})).posterior()
    assert posterior["rho"].values.tolist() == [[0.1, 0.2], [0.3, 0.4]]
    with pytest.raises(InputError, match="no posterior draws"):
        Result({}, Report("A fit")).posterior()


def test_the_headline_owns_up_to_an_unsure_number_of_groups(tmp_path):
    fit = herdstream.fit_clusters(counts([2, 0, 0, 0], [2, 0, 0, 0], [0, 2, 0, 0]), tmp_path, model="paper")
    low, high = fit["groups_interval"]
    assert low < high and f"they form {low} to {high} groups." in fit["headline"]


def test_a_site_that_one_animal_makes_critical_is_named(tmp_path):
    table = counts(*[[50, 0, 0, 50]] * 4, *[[0, 50, 0, 50]] * 4, [50, 0, 50, 0])
    fit = herdstream.fit_clusters(table, tmp_path, model="paper", chains=2, sweeps=40)
    assert set(fit["critical_sites"]) == {"lake", "ford"}
    assert fit["notes"][-1].startswith("Critical only by a group of one") and fit["notes"][-1].endswith(
        ": lake."
    )
