import math

import numpy as np
import pytest

from herdstream.models.environment.online import (
    HISTORY,
    MAX_VARIABLES,
    MIN_MEASUREMENTS,
    Learner,
    OnlineEnvironment,
)
from herdstream.records.storage.checkpoint import dump_state, load_state

NAMES = [f"feature_{number}{suffix}" for suffix in ("_24h", "") for number in range(8)]


def simulated(seed, count, effect=1.0):
    """Values with their features. Three of the 16 features follow the variable, on very different scales."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        cause, behaviour = rng.normal(), rng.normal(size=len(NAMES))
        behaviour[:3] += effect * np.array([1.5, -1.5, 1.5]) * cause
        behaviour = (behaviour + 5) * np.resize([0.01, 1, 100], len(NAMES))
        yield 2000 + 400 * cause + rng.normal(0, 100), dict(zip(NAMES, behaviour, strict=True))


def play(measurements, environment=None):
    """The learner, and each value with the estimate made before it was learnt."""
    environment, record = environment or OnlineEnvironment(), []
    for value, features in measurements:
        record.append((value, environment.estimate("grass", features)))
        environment.learn("grass", value, features)
    return environment, record


def rmse(record):
    return math.sqrt(np.mean([(value - estimate.estimate) ** 2 for value, estimate in record]))


def coverage(record):
    return np.mean([e.low <= value <= e.high for value, e in record if e.model != "none"])


def at_hour(hour):
    return {"hour_sin": math.sin(hour * math.tau / 24), "hour_cos": math.cos(hour * math.tau / 24)}


def test_too_few_measurements_give_no_number_and_say_so():
    environment, record = play((float(value), {}) for value in range(MIN_MEASUREMENTS))
    assert record[3][1].note == "3 of the 8 measurements needed"
    assert all(estimate.model == "none" and np.isnan(estimate[:3]).all() for _, estimate in record)

    # The running mean missed by 1, 1.5 ... 4, and Student's t with 7 degrees of freedom is 2.3646.
    half_width = 2.3646 * math.sqrt(50.75 / 7)
    expected = (3.5, 3.5 - half_width, 3.5 + half_width, "mean", 8, 0)
    assert environment.estimate("grass", {})[:6] == pytest.approx(expected, abs=1e-3)
    assert environment.estimate("wind", {}).model == "none"
    assert environment.variables() == ["grass"]


def test_learns_from_tens_of_measurements_with_honest_intervals():
    records = [play(simulated(seed, 60))[1] for seed in range(30)]
    assert np.mean([record[40][1].model == "online" for record in records]) >= 0.9
    assert rmse([pair for record in records for pair in record[40:]]) < 0.6 * math.hypot(400, 100)
    online = [pair for record in records for pair in record if pair[1].model == "online"]
    assert 0.93 <= coverage(online) <= 0.98


@pytest.mark.parametrize("distribution", ["normal", "exponential"])
def test_pure_noise_is_not_claimed(distribution):
    records = []
    for seed in range(40):
        noise = getattr(np.random.default_rng([seed, 1]), distribution)(size=50)
        records.append(play(zip(noise, (features for _, features in simulated(seed, 50)), strict=True))[1])
    assert sum(any(estimate.model == "online" for _, estimate in record) for record in records) <= 1
    assert 0.93 <= coverage([pair for record in records for pair in record]) <= 0.97


def test_a_measurement_is_scored_before_it_is_learnt():
    # Sixteen features fit twelve values well after the fact, though they tell nothing.
    skills = [play(simulated(seed, 12, effect=0))[0].estimate("grass", {}).skill for seed in range(20)]
    assert np.mean(skills) < 0.1


def test_the_claim_is_withdrawn_when_behaviour_stops_telling():
    environment, before = play(simulated(0, 150))
    values, features = zip(*simulated(1, 80), strict=True)
    _, after = play(zip(values, reversed(features), strict=True), environment)
    assert (before[-1][1].model, after[-1][1].model) == ("online", "mean")


def test_holes_and_glitches_do_not_poison_the_model():
    rng = np.random.default_rng(0)
    dirty = []
    for value, features in simulated(0, 80):
        features = {name: v if rng.random() > 0.1 else np.nan for name, v in features.items()}
        del features[rng.choice(NAMES)]
        dirty.append((value, features | {"constant": 1.0, "never": np.nan}))
    dirty[10][1][NAMES[0]], dirty[20][1][NAMES[1]] = 1e12, np.inf
    environment, _ = play([*dirty, (np.nan, dirty[0][1]), (-np.inf, {})])

    assert environment.estimate("grass", {}).measurements == 80
    assert rmse(play(simulated(1, 40), environment)[1]) < 0.6 * math.hypot(400, 100)


def test_missing_behaviour_widens_the_interval_and_then_falls_back_on_the_mean():
    environment, record = play(simulated(0, 80))
    _, features = next(simulated(1, 1))
    full, holed, blind = (
        environment.estimate("grass", given) for given in (features, features | {NAMES[0]: np.nan}, {})
    )
    assert (full.model, holed.model, blind.model) == ("online", "online", "mean")
    assert full.high - full.low < holed.high - holed.low < blind.high - blind.low
    assert blind.estimate == pytest.approx(np.mean([value for value, _ in record]))
    assert "too little" in blind.note


def test_an_hours_own_behaviour_is_read_only_at_times_of_day_that_were_measured():
    shares = np.random.default_rng(0).random(60)
    environment, _ = play((10 * share, {"grazing_share": share} | at_hour(9)) for share in shares)
    morning, night = (environment.estimate("grass", {"grazing_share": 0.9} | at_hour(h)) for h in (10, 23))
    assert (morning.model, morning.estimate) == ("online", pytest.approx(9, abs=0.1))
    assert (night.model, night.note) == (
        "mean",
        "running mean: nothing has been measured at this time of day",
    )


def test_a_constant_is_estimated_as_itself():
    environment, _ = play((7.0, features) for _, features in simulated(0, 20))
    assert environment.estimate("grass", {})[:6] == pytest.approx((7, 7, 7, "mean", 20, np.nan), nan_ok=True)


def test_a_checkpoint_carries_on_identically_and_estimating_changes_nothing():
    environment, _ = play(simulated(0, 40))
    saved = dump_state(environment)
    for variable in ("grass", "unheard of"):
        environment.estimate(variable, {"new": 1.0})
    assert dump_state(environment) == saved
    restored = load_state(saved, OnlineEnvironment)
    assert play(simulated(1, 10), restored)[1] == play(simulated(1, 10), environment)[1]


def test_state_is_bounded():
    environment, _ = play(simulated(0, HISTORY + 1))
    full = len(dump_state(environment))
    play(simulated(1, 50), environment)
    assert len(dump_state(environment)) == full < 50_000

    for mistyped in range(2 * MAX_VARIABLES):
        environment.learn(f"variable {mistyped}", 1.0, {})
    assert len(environment.variables()) == MAX_VARIABLES
    assert "grass" in environment.variables()


def test_the_weights_are_those_that_river_learns_a_row_at_a_time():
    from river.linear_model import BayesianLinearRegression

    random, learner = np.random.default_rng(0), Learner()
    inputs = random.uniform(size=(60, 3))
    values = inputs @ [3, -2, 0] + random.uniform(size=60)
    for row, value in zip(inputs, values, strict=True):
        learner.learn(value, dict(zip("abc", row, strict=True)))
    reference = BayesianLinearRegression(alpha=3)
    for row, value in zip((inputs - inputs.mean(axis=0)) / inputs.std(axis=0), values, strict=True):
        reference.learn_one(dict(zip("abc", row, strict=True)), value - values.mean())
    found = {name: term.weight for name, term in learner.candidates[-1].terms.items()}
    assert found == pytest.approx({name: reference.predict_one({name: 1.0}) for name in "abc"})
