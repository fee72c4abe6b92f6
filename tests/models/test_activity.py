import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from herdstream.models.activity.classifier import STATES, Classifier, label_free_states
from herdstream.models.activity.fitting import DEFAULTS, fit_classifier
from herdstream.models.activity.inputs import window_inputs
from herdstream.models.activity.names import class_name, pair_by_posture
from herdstream.models.activity_features import CONTEXT_NAMES, FEATURE_NAMES
from support.collar_signals import as_one_run, nodding

CLASSES = ("chewing", "lying", "standing", "walking")
ON_ITS_SIDE = (0.6, 0, 0.8)


@pytest.mark.parametrize(
    ("vedba_m_s2", "recent_m_s2", "speed_m_s", "state", "confidence"),
    [
        (0, 0, np.nan, "resting", 1),
        (0.45, 0.45, 2.0, "resting", 16 / 17),  # GPS error, or a ride on a truck
        (0.45, 2.0, np.nan, "resting", 16 / 17),  # has just stopped
        (1.8, 0.45, np.nan, "resting", 16 / 17),  # twitches
        (0.9001, 0.9001, np.nan, "active", 0.5),
        (1.8, 1.8, np.nan, "active", 16 / 17),
        (9.0, 9.0, 0.25, "active", 16 / 17),
        (9.0, 9.0, 1.0, "travelling", 16 / 17),
        (1.8, 1.8, np.inf, "travelling", 16 / 17),
    ],
)
def test_label_free_states(vedba_m_s2, recent_m_s2, speed_m_s, state, confidence):
    features = np.float32([[vedba_m_s2 * (name == "vedba_m_s2") for name in FEATURE_NAMES]])
    context = np.float32([[recent_m_s2 * (name == "vedba_m_s2_last_9s") for name in CONTEXT_NAMES]])
    codes, found = label_free_states(features, context, np.array([speed_m_s]))
    assert (STATES[codes[0]], found[0]) == (state, pytest.approx(confidence, abs=1e-3))


def day(seed, each):
    """Windows and their codes. Lying and standing differ in tilt alone."""
    rng = np.random.default_rng(seed)
    bouts = [
        nodding(rng, each, hz=1, amplitude_m_s2=1),
        nodding(rng, each, hz=0, amplitude_m_s2=0, up=ON_ITS_SIDE),
        nodding(rng, each, hz=0, amplitude_m_s2=0),
        nodding(rng, each, hz=2, amplitude_m_s2=1),
    ]
    return np.vstack(bouts), np.repeat(np.arange(4), each)


def fit(windows, codes, learner="logistic", classes=CLASSES):
    rows, settings = np.arange(len(codes)), replace(DEFAULTS[learner], examples=2000)
    return fit_classifier(window_inputs(*as_one_run(windows)), classes, codes, rows % 3, rows, 0, settings)


@pytest.fixture(scope="module", params=DEFAULTS)
def classifier(request):
    return fit(*day(0, 300), request.param).classifier


def test_rhythm_and_tilt_both_tell_classes_apart(classifier):
    windows, codes = day(1, 100)
    predicted, confidence = classifier.predict(*as_one_run(windows))
    assert (predicted.dtype, confidence.dtype) == (np.int64, np.float32)
    assert all((predicted[codes == code] == code).mean() > 0.9 for code in range(4))
    assert ((confidence >= 0.25) & (confidence <= 1)).all()


def test_on_a_collar_that_sits_in_a_new_way_motion_decides_alone(classifier):
    windows, codes = day(2, 100)
    turned = [Rotation.from_euler("x", angle).as_matrix() @ windows for angle in (2.0, 3.5)]
    (predicted, confidence), (again, as_confident) = (classifier.predict(*as_one_run(w)) for w in turned)
    np.testing.assert_allclose(confidence, as_confident, atol=1e-3)
    moving = np.isin(codes, [0, 3])
    assert (predicted == codes)[moving].mean() > 0.95 and (again == predicted)[moving].all()


def test_a_change_of_activity_shows_within_three_windows(classifier):
    rng = np.random.default_rng(3)
    windows = np.vstack([nodding(rng, 40, hz=2, amplitude_m_s2=1), nodding(rng, 5, hz=1, amplitude_m_s2=1)])
    predicted, _ = classifier.predict(*as_one_run(windows))
    assert [CLASSES[code] for code in predicted[[39, 42, 43, 44]]] == ["walking", *["chewing"] * 3]


def test_one_group_s_mislabelled_bout_is_not_learnt():
    windows, codes = day(4, 300)
    codes[codes == 1] = 2
    codes[30:210:3] = 3  # Group 0 calls some of its chewing walking.
    result = fit(windows, codes)
    assert result.doubtful_share == pytest.approx(60 / 1200, abs=0.005)
    assert result.classifier.classes == ("chewing", "standing", "walking")
    predicted, confidence = result.classifier.predict(*as_one_run(day(5, 50)[0][:50]))
    assert (predicted == 0).all() and np.median(confidence) > 0.95


def test_a_prediction_does_not_depend_on_its_batch(classifier):
    features, context = as_one_run(day(6, 100)[0])
    _, confidence = classifier.predict(features, context)
    pieces = [
        classifier.predict(features[rows], context[rows])[1] for rows in np.split(np.arange(400), [0, 1, 300])
    ]
    np.testing.assert_allclose(np.concatenate(pieces), confidence, atol=1e-3)


def test_a_saved_model_predicts_the_same(classifier):
    windows = as_one_run(day(7, 10)[0])
    again = Classifier.from_arrays(classifier.to_arrays())
    np.testing.assert_array_equal(again.predict(*windows), classifier.predict(*windows))


def test_a_saved_model_needs_neither_scikit_learn_nor_pickle(tmp_path):
    classifier, (features, context) = fit(*day(0, 50), "svm").classifier, as_one_run(day(7, 10)[0])
    np.savez(tmp_path / "model.npz", **classifier.to_arrays())
    np.savez(tmp_path / "windows.npz", features=features, context=context)
    script = (
        "import sys, numpy as np\n"
        "from herdstream.models.activity.classifier import Classifier\n"
        "model = Classifier.from_arrays(dict(np.load('model.npz', allow_pickle=False)))\n"
        "codes, confidence = model.predict(**np.load('windows.npz'))\n"
        "np.savez('found.npz', names=np.array(model.classes)[codes], confidence=confidence)\n"
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    codes, confidence = classifier.predict(features, context)
    with np.load(tmp_path / "found.npz") as found:
        assert found["names"].tolist() == [CLASSES[code] for code in codes]
        np.testing.assert_allclose(found["confidence"], confidence, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("inputs", lambda names: names[::-1], "other features"),
        ("format", lambda number: number + 1, "other features"),
        ("classes", lambda names: names[[0, 0, 1, 2]], "distinct names"),
        ("projection", lambda projection: projection[:, 1:], "has shape|does not fit"),
        ("pairs", lambda pairs: pairs + 1, "do not name its classes"),
        ("pairs", lambda pairs: pairs | [0, 1], "lacks the array"),
        ("span", lambda span: span + 1, "window length"),
        ("centre", lambda centre: centre * np.nan, "not finite"),
        ("tilts", None, "lacks the array tilts"),
    ],
)
def test_a_damaged_or_outdated_model_is_refused(classifier, name, damage, cause):
    arrays = classifier.to_arrays()
    sound = arrays.pop(name)
    if damage:
        arrays[name] = damage(sound)
    with pytest.raises(ValueError, match=cause):
        Classifier.from_arrays(arrays)


@pytest.mark.parametrize(
    ("classes", "pairs"),
    [
        ("grazing,resting,ruminating", [[0, 0], [1, 2]]),
        ("lying_idle,lying_ruminating,Standing,standing while ruminating,walk", [[0, 1], [2, 3], [4, 4]]),
        ("graze,lying down,ruminating (lying)", [[0, 0], [1, 2]]),
        ("lying,ruminating,standing", [[0, 0], [1, 1], [2, 2]]),  # In which posture is not said.
        ("resting,ruminating", [[0, 0], [1, 1]]),
    ],
)
def test_rumination_is_paired_with_its_posture(classes, pairs):
    assert pair_by_posture(tuple(classes.split(","))).tolist() == pairs


def test_only_rumination_has_rumin_in_its_name():
    labels = ["lying, not ruminating", "non-ruminating", "standing chewing cud", "cuddling"]
    assert list(map(class_name, labels)) == ["lying", "other", "standing ruminating", "cuddling"]


@pytest.mark.parametrize("learner", DEFAULTS)
def test_the_second_stage_finds_rumination_in_either_posture(learner):
    classes = ("lying", "lying ruminating", "standing", "standing ruminating", "walking")
    motions = [(0, 0, ON_ITS_SIDE), (1.3, 0.15, ON_ITS_SIDE), (0, 0), (1.3, 0.15), (2, 1)]
    rng, codes = np.random.default_rng(8), np.repeat(np.arange(5), 200)
    seen, new = (np.vstack([nodding(rng, 200, *motion) for motion in motions]) for _ in range(2))
    classifier = Classifier.from_arrays(fit(seen, codes, learner, classes).classifier.to_arrays())
    assert classifier.plain.pairs.tolist() == [[0, 1], [2, 3], [4, 4]]
    predicted, _ = classifier.predict(*as_one_run(new))
    assert all((predicted[codes == code] == code).mean() > 0.85 for code in range(5))
