"""The redistribution kernel, against sums over every cell and the authors' numbers."""

import json
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

from herdstream.models.jsmm import redistribution
from herdstream.models.jsmm.forecast import Forecast
from herdstream.models.jsmm.landscapes import CellTable, HabitatMap, OpenGround
from herdstream.models.jsmm.pyramid import NO_HABITAT
from herdstream.models.jsmm.redistribution import Kernel, Moves, StepLikelihood
from herdstream.offline.jsmm.habitats import read_cells
from herdstream.offline.jsmm.track_study import track_study
from herdstream.offline.jsmm.tracks import of_cell_tracks
from herdstream.records.reading.options import ReadOptions
from herdstream.streams.live.jsmm import place_steps
from support import shared, species


def test_the_birds_log_likelihoods_are_the_authors():
    expected = json.loads(shared("jsmm/expected.json").read_text())["birds"]
    habitats, cells = read_cells(shared("jsmm/birds/cells.csv"))
    tracked = of_cell_tracks([shared("jsmm/birds/tracks.csv")], cells, ReadOptions(), None)
    study = track_study(tracked, habitats, None)
    assert list(study.likelihood.species) == expected["species"]
    assert sorted(study.likelihood.parameters) == sorted(expected["parameters"])
    assert study.amounts["steps"].tolist() == expected["steps"]
    order = [expected["parameters"].index(name) for name in study.likelihood.parameters]
    placed = place_steps(habitats.landscape, habitats.plane, tracked.start, tracked.end)
    moves = Moves(tracked.species, *placed, tracked.continues)
    for case in expected["log_likelihood"]:
        theta = np.array(case["theta"])[order]
        assert study.likelihood.log_likelihood(np.tile(theta, (43, 1))) == pytest.approx(
            case["unfloored"], abs=1e-8
        )
        # Their code, unlike their paper, adds 1e-10 to the chance of every cell.
        chances = np.exp(habitats.kernel.log_chances(theta[None], moves)[:, 0])
        floored = np.bincount(moves.species, np.log((chances + 1e-10) / (1 + 3600e-10)))
        assert floored == pytest.approx(case["authors"], abs=1e-8)


def plain_log_likelihood(cells, paths, theta):
    return [
        sum(species.log_chances(cells, one, row)[other] for one, other in pairwise(path))
        for path, row in zip(paths, theta, strict=True)
    ]


def test_cells_in_any_pattern_with_any_history_of_calls(monkeypatch):
    monkeypatch.setattr(redistribution, "CACHE_BYTES", 0)
    rng = np.random.default_rng(0)
    xy = rng.uniform(0, 20, (300, 2))
    xy /= CellTable(xy, np.zeros(300, int), 1).cell_width
    cells = CellTable(xy, rng.integers(3, size=300), 3)
    paths = [species.walk(cells, [1, 0, 0], positions, rng) for positions in (2, 1, 9)]
    likelihood, thetas = species.likelihood_of(cells, paths), rng.normal(0.5, 2, (20, 3, 3))
    first = [likelihood(theta) for theta in thetas]
    for theta, values in zip(thetas, first, strict=True):
        assert values == pytest.approx(plain_log_likelihood(cells, paths, theta), abs=1e-6)
    assert np.array_equal([likelihood(theta) for theta in thetas[::-1]], first[::-1])


@pytest.fixture(scope="module")
def wide():
    """A map with a lake, and the same as a list of cells."""
    habitat = species.patches(131, 190, width=4)
    habitat[40:60, 100:130] = NO_HABITAT
    every = species.as_cells(habitat)
    land = every.habitat != NO_HABITAT
    return HabitatMap(habitat, 3, np.array([-0.5, -0.5]), 1.0), CellTable(
        every.xy[land], every.habitat[land], 3
    )


@pytest.mark.parametrize("alpha", [0.5, 3, 15, 80])
def test_far_cells_in_blocks_are_right_to_a_hundredth_a_step(wide, alpha):
    (grid, cells), theta = wide, np.array([[np.log(alpha), -1, 1.5]])
    paths = [species.walk(cells, theta[0], 21, np.random.default_rng(1), 0)]
    found = StepLikelihood(Kernel(grid), species.moves_of(cells, paths), 1)(theta)
    assert found == pytest.approx(plain_log_likelihood(cells, paths, theta), abs=20 * 0.01)


def test_open_ground_has_a_closed_form():
    end = np.array([[30.0, 40], [0, 0], [-900, 0]])
    moves = Moves(np.zeros(3, int), 0 * end, end, np.zeros(3, int), np.zeros(3, bool))
    found = StepLikelihood(Kernel(OpenGround()), moves, 1)(np.log([[200.0]]))
    assert found == pytest.approx(-950 / 200 - 3 * np.log(2 * np.pi * 200**2), abs=1e-6)
    forecast = Forecast.of(Kernel(OpenGround()), np.log([[200.0]]), end[:1])
    radius_m = stats.gamma(2, scale=200).ppf(0.95)
    assert forecast.radius(0.95) == pytest.approx(radius_m, rel=0.01)
    assert forecast.smallest_area(0.95)[0] == pytest.approx(np.pi * radius_m**2, rel=0.02)


@pytest.mark.parametrize("kind", [0, 1], ids=["map", "table"])
def test_simulated_steps_follow_the_kernel(wide, kind):
    cells, theta, count = wide[1], np.array([np.log(12), -1, 1.5]), (4000, 800)[kind]
    origin = np.flatnonzero((cells.xy == (95, 70)).all(axis=1))[0]
    start, none = np.tile(cells.xy[origin], (count, 1)), np.zeros(count, int)
    like = Moves(none, start, start, none, none > 0)
    made = Kernel(wide[kind]).simulate(np.tile(theta, (count, 1)), like, np.random.default_rng(2))
    assert np.array_equal(cells.locate(made.end)[1], made.habitat)

    def sector(xy, habitat):
        east, north = (xy - cells.xy[origin]).T
        return 6 * habitat + 2 * np.digitize(np.hypot(east, north), [12, 30]) + (east > north)

    expected = np.bincount(
        sector(cells.xy, cells.habitat), np.exp(species.log_chances(cells, origin, theta)), 18
    )
    assert (
        stats.chisquare(np.bincount(sector(made.end, made.habitat), minlength=18), count * expected).pvalue
        > 0.001
    )


def test_a_forecast_averages_the_chances_of_its_draws(wide):
    (grid, cells), thetas = wide, np.array([[1.5, -1, 1.5], [2.3, 0, 0.5]])
    origin, target = 9000, 9012
    chances = np.mean([np.exp(species.log_chances(cells, origin, theta)) for theta in thetas], axis=0)
    forecast = Forecast.of(Kernel(grid), thetas, cells.xy[[origin]])
    log_chance = forecast.log_chance(
        np.hypot(*(cells.xy[[target]] - cells.xy[origin]).T), cells.habitat[[target]]
    )
    assert log_chance == pytest.approx(np.log(chances[target]), abs=0.01)
    assert forecast.as_unlikely(log_chance) == pytest.approx(
        chances[chances <= chances[target]].sum(), abs=0.03
    )
    assert forecast.smallest_area(0.5)[0] == pytest.approx(
        np.sort(chances)[::-1].cumsum().searchsorted(0.5), rel=0.03
    )
    inside = np.hypot(*(cells.xy - cells.xy[origin]).T) <= forecast.reach(0.5)[0][cells.habitat]
    assert chances[inside].sum() == pytest.approx(0.5, abs=0.04)
