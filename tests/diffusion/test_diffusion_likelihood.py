import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import ncx2

from herdstream.models.diffusion.lattice import Lattice
from herdstream.models.diffusion.likelihood import AccurateDiffusion, PaperDiffusion
from herdstream.models.diffusion.meshing import build_mesh
from herdstream.models.diffusion.table import Table, Values
from herdstream.models.diffusion.trapping import NEVER, Legs
from herdstream.offline.jsmm.captures.histories import read_histories
from herdstream.offline.jsmm.captures.landscape import read_landscape
from herdstream.offline.jsmm.captures.settings import CaptureSettings
from herdstream.records.reading.options import ReadOptions
from support import shared
from support.trapping import in_wood, moth_tables, trap_walkers

RADIUS_M = 30
# Two in a wood, one in the field and one in the next wood.
TRAPS_M = np.array([[0.0, 0], [0, 70], [170, 0], [340, 0]])
FIRST = np.zeros(1, int)


def theta_of(preference, mortality, diffusion, capture):
    return np.array([*np.log([preference, mortality, diffusion]), logit(capture)])


@pytest.fixture(scope="module")
def woods():
    return build_mesh(TRAPS_M, RADIUS_M, lambda xy: ~in_wood(xy), 1, 10_000)


@pytest.fixture(scope="module")
def moths():
    folder = shared("jsmm/moths")
    own = CaptureSettings(**moth_tables(folder))
    landscape = read_landscape(own, None)
    return landscape.mesh, read_histories(folder / "captures.csv", own.effort, landscape, ReadOptions())


@pytest.mark.parametrize("case", range(3))
def test_moth_log_likelihoods_are_the_authors(moths, case):
    mesh, (names, legs, effort) = moths
    golden = json.loads(shared("jsmm/expected.json").read_text())["moths"]
    given = golden["log_likelihood"][case]
    theirs = dict(zip(golden["species"], given["authors"], strict=True))
    ours = PaperDiffusion(mesh, effort).log_likelihood(np.tile(given["theta"], (87, 1)), legs)
    assert ours == pytest.approx(
        [-np.inf if theirs[name] is None else theirs[name] for name in names], abs=1e-8
    )


def gaussian_chance(distance_m, variance_m2):
    """From anywhere in one disc to another."""
    reach, angle = np.meshgrid(RADIUS_M * np.sqrt((np.arange(20) + 0.5) / 20), np.arange(20) * np.pi / 10)
    squared_m2 = np.abs(distance_m + reach * np.exp(1j * angle)) ** 2
    return ncx2.cdf(RADIUS_M**2 / variance_m2, 2, squared_m2 / variance_m2).mean()


@pytest.mark.parametrize(("detail", "tolerance"), [(1, 0.05), (2, 0.02)])
def test_in_one_habitat_animals_spread_as_a_gaussian(detail, tolerance):
    mesh = build_mesh(TRAPS_M, RADIUS_M, lambda xy: np.zeros(xy.shape[:-1], bool), detail, 10_000)
    model = AccurateDiffusion(mesh, np.ones((7, 4), bool))
    found = model.next_capture(theta_of(1, 0.2, 10_000, 1e-9), FIRST, FIRST)[0] / 1e-9
    for day in (2, 3, 6):
        expected = [gaussian_chance(each, 2 * 10_000 * day) for each in (0, 70, 170, 340)]
        assert found[day - 1] == pytest.approx(np.exp(-0.2 * day) * np.array(expected), rel=tolerance)


def test_the_papers_steps_leave_a_sixteenth_in_the_trap_however_fast_it_moves(moths):
    mesh, effort, theta = moths[0], np.ones((2, 44), bool), theta_of(1, 1e-9, 1e8, 0.5)
    mixed = mesh.catchments_m2[0] / mesh.areas_m2.sum()
    paper, accurate = (
        scheme(mesh, effort).next_capture(theta, FIRST, FIRST)[0, 0, 0] / 0.5
        for scheme in (PaperDiffusion, AccurateDiffusion)
    )
    assert paper == pytest.approx(1 / 16, rel=0.01)
    assert accurate == pytest.approx(mixed, rel=0.01)


def test_a_built_mesh_has_true_areas_and_no_obtuse_angle(woods):
    assert woods.catchments_m2 == pytest.approx(np.pi * RADIUS_M**2, rel=0.02)
    assert woods.traps_m == pytest.approx(TRAPS_M, abs=1)
    assert woods.areas_m2[0].sum() / woods.areas_m2.sum() == pytest.approx(np.pi * 110**2 / 400**2, rel=0.15)
    assert woods.added_flow == pytest.approx(0, abs=1e-9)


def test_overlapping_traps_share_the_ground():
    mesh = build_mesh(np.array([[0.0, 0], [30, 0]]), RADIUS_M, lambda xy: ~in_wood(xy), 1, 10_000)
    lens_m2 = RADIUS_M**2 * (2 * np.pi / 3 - np.sqrt(3) / 2)
    assert mesh.catchments_m2 == pytest.approx(np.pi * RADIUS_M**2 - lens_m2 / 2, rel=0.02)


def test_captures_among_woods_are_those_of_random_walkers(woods):
    rates, effort, count = (0.2, 0.15, 4000, 0.6), np.ones((6, 4), bool), 12_000
    effort[2, 0] = effort[3, 1] = False
    starts = np.zeros(count, int)
    rows = trap_walkers(rates, TRAPS_M, RADIUS_M, effort, starts, starts, np.random.default_rng(1))
    again = rows[rows["day"] > 0].drop_duplicates("individual")
    seen = np.zeros((5, 4))
    np.add.at(seen, (again["day"] - 1, again["trap"]), 1)
    expected = count * AccurateDiffusion(woods, effort).next_capture(theta_of(*rates), FIRST, FIRST)[0]
    assert (np.abs(seen - expected) <= 3.5 * np.sqrt(expected) + 0.04 * expected + 1e-9).all()
    assert seen.sum() == pytest.approx(expected.sum(), rel=0.06)


def test_simulated_legs_follow_the_chances(woods):
    model, theta = AccurateDiffusion(woods, np.ones((5, 4), bool)), theta_of(0.3, 0.1, 3000, 0.9)
    legs = Legs(*np.array([[0], [1], [2], [NEVER], [NEVER]]).repeat(20_000, axis=1))
    values, (drawn,) = model.score_and_simulate(theta[None], legs, 1, np.random.default_rng(0))
    expected, found = (
        20_000 * model.next_capture(theta, FIRST + 1, FIRST + 2)[0],
        drawn.where(drawn.recaptured),
    )
    seen = np.zeros((3, 4))
    np.add.at(seen, (found.delay_days - 1, found.next_trap), 1)
    assert (np.abs(seen - expected) <= 4 * np.sqrt(expected) + 1).all()
    assert values[0] == pytest.approx(20_000 * np.log1p(-expected.sum() / 20_000))


@pytest.mark.parametrize("scheme", [AccurateDiffusion, PaperDiffusion])
def test_the_table_agrees_with_the_exact_likelihood(moths, scheme):
    mesh, (_, legs, effort) = moths
    # The most recaptured species' last fortnight, and the part of the lattice about its posterior.
    legs = legs.where((legs.species == np.bincount(legs.species, legs.recaptured).argmax()) & (legs.day > 26))
    legs, model = legs._replace(species=0 * legs.species), scheme(mesh, effort)
    lattice = replace(
        Lattice.of(model, legs), log_preferences=np.arange(-2, 0, 0.5), log_spreads=np.arange(10.5, 13.1, 0.5)
    )
    table, rng = Table(model, legs, lattice, Values.solve(model, legs, lattice)), np.random.default_rng(0)
    assert legs.recaptured.sum() > 10
    for theta in rng.uniform([-1.5, -5, 11.3, -3], [-1, 0, 12, 4], (5, 1, 4)):
        assert table.log_likelihood(theta) == pytest.approx(model.log_likelihood(theta, legs), abs=0.1)
    with np.errstate(all="ignore"):
        for theta in rng.normal(0, 500, (50, 1, 4)):
            assert not table.log_likelihood(theta)[0] > 1
