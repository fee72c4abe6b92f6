import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.svm import SVC

from herdstream.models.activity.calibration import calibrated, fit_curve, reliability
from herdstream.models.activity.confusion import confusion_matrix, confusion_scores
from herdstream.models.rbf import Svm


@pytest.mark.parametrize("classes", [2, 3, 6])
def test_an_svm_gives_the_classes_of_scikit_learn_even_on_a_boundary(classes):
    rng = np.random.default_rng(classes)
    points = rng.normal(0, 0.5, (1400, 4)).astype(np.float32)
    fitted = SVC(C=10, gamma=1).fit(points[:400], rng.integers(classes, size=400))
    svm = Svm.from_arrays(Svm.from_sklearn(fitted).to_arrays(), 4, classes)
    near, far = points[400:500], points[500:600]
    for _ in range(22):  # Bisect until float32 cannot tell the two sides apart.
        middle = (near + far) / 2
        same = (fitted.predict(middle) == fitted.predict(near))[:, None]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    new = np.vstack([points[400:], near, far])
    np.testing.assert_array_equal(svm.predict(new), fitted.predict(new))
    np.testing.assert_array_equal(svm.log_odds(new).argmax(axis=1), fitted.predict(new))


def test_scores_worked_out_on_paper():
    confusion = confusion_matrix(np.array([0, 0, 0, 0, 1, 1, 2, 2]), np.array([0, 0, 0, 1, 1, 0, 2, 2]), 3)
    scores = confusion_scores(("a", "b", "c"), confusion)
    assert scores["confusion"] == [[3, 1, 0], [1, 1, 0], [0, 0, 2]]
    assert scores["windows"] == {"a": 4, "b": 2, "c": 2}
    assert scores["recall"] == {"a": 0.75, "b": 0.5, "c": 1}
    assert scores["mean_balanced_accuracy"] == pytest.approx((0.75 + (3 / 4 + 5 / 6 + 1) / 3) / 2)


@pytest.mark.parametrize("called", [1, 3, 4])
def test_kappa_mcc_and_f1_are_those_of_scikit_learn(called):
    rng = np.random.default_rng(called)
    truth, weights = rng.choice(4, 300, p=[0.5, 0.3, 0.1, 0.1]), rng.integers(1, 4, 300).astype(float)
    predicted = np.where(rng.random(300) < 0.6, truth, rng.integers(4, size=300)) % called
    scores = confusion_scores(tuple("abcd"), confusion_matrix(truth, predicted, 4, weights))
    assert [scores[key] for key in ("kappa", "mcc", "mean_f1", "mean_recall")] == pytest.approx(
        [
            metrics.cohen_kappa_score(truth, predicted, sample_weight=weights),
            metrics.matthews_corrcoef(truth, predicted, sample_weight=weights),
            metrics.f1_score(truth, predicted, average="macro", sample_weight=weights),
            metrics.balanced_accuracy_score(truth, predicted, sample_weight=weights),
        ]
    )


def test_calibration_undoes_a_known_overconfidence():
    rng = np.random.default_rng(0)
    odds, weights = rng.uniform(0, 8, 40_000), np.ones(20_000)
    claimed, right = expit(odds).astype(np.float32), rng.random(40_000) < expit(0.4 * odds - 0.3)
    curve = fit_curve(claimed[:20_000], right[:20_000], weights)
    assert curve == pytest.approx([0.4, -0.3], abs=0.06)
    before, after = (
        reliability(each[20_000:], right[20_000:], weights) for each in (claimed, calibrated(claimed, curve))
    )
    assert before.expected_error > 0.15 and after.expected_error < 0.015


def test_a_sample_with_no_mistakes_does_not_make_doubt_into_certainty():
    curve = fit_curve(np.full(2000, 0.999, np.float32), np.ones(2000, bool), np.ones(2000))
    assert calibrated(np.float32([0.5]), curve) < 0.6
