import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from herdstream.models.forest import Forest


def rows(seed, count):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(count, 5)).astype(np.float32)
    target = values[:, 0] * values[:, 1] + values[:, 2]
    values[rng.random(values.shape) < 0.05] = np.nan
    return values, target


@pytest.fixture(scope="module")
def regressor():
    return RandomForestRegressor(8, random_state=0).fit(*rows(0, 300))


def test_a_regressor_predicts_as_scikit_learn_does_with_values_missing(regressor):
    forest, (new, _) = Forest.from_arrays(Forest.from_sklearn(regressor).to_arrays()), rows(1, 1100)
    np.testing.assert_allclose(forest.predict(new)[:, 0], regressor.predict(new), atol=1e-6)
    assert forest.predict(new[:0]).shape == (0, 1)
    with pytest.raises(ValueError, match="5 inputs"):
        forest.predict(new[:, :4])


def test_a_classifier_splits_neighbouring_floats_as_scikit_learn_does():
    values = (1024 + np.arange(200) * 2.0**-13).astype(np.float32)[:, None]
    fitted = RandomForestClassifier(8, random_state=0).fit(values, np.arange(200) % 3)
    found = Forest.from_sklearn(fitted).predict(values)
    np.testing.assert_allclose(found, fitted.predict_proba(values), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("children", lambda children: children + 1),
        ("children", lambda children: children * 0),  # Would never end.
        ("children", lambda children: -children.astype(np.int64)),
        ("roots", lambda roots: roots + 10**6),
        ("roots", lambda roots: roots[:0]),
        ("columns", lambda columns: columns + 1),
        ("inputs", lambda inputs: -inputs),
        ("thresholds", lambda thresholds: thresholds[1:]),
        ("values", lambda values: values * np.nan),
        ("values", lambda values: values.astype(str)),
    ],
)
def test_damaged_arrays_are_refused(regressor, name, damage):
    arrays = Forest.from_sklearn(regressor).to_arrays()
    with pytest.raises(ValueError, match=r"the model|the forest"):
        Forest.from_arrays(arrays | {name: damage(arrays[name])})
