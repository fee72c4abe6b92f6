"""Choosing a learner, its hyperparameters and the window length, on groups held out of the given rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from herdstream.models.activity.confusion import confusion_matrix, mean_recall
from herdstream.models.activity.examples import group_folds
from herdstream.models.activity.fitting import DEFAULTS, Settings
from herdstream.models.kernel import Ints
from herdstream.offline.activity.cases import Cases

SPANS = (1, 2, 3, 6, 10, 20)
INNER_FOLDS = 3
# A few animals cannot tell smaller gains from chance, so the setting then stays as it is.
LEAST_GAIN = 0.005
_TRIAL_EXAMPLES = 2_000

_COMPONENTS = (16, 32, 64, None)
_OF_KERNELS: dict[str, Sequence[Any]] = {
    "cost": (0.1, 10.0),
    "gamma": (0.125, 2.0),
    "components": _COMPONENTS,
}
_GRID: dict[str, dict[str, Sequence[Any]]] = {
    "logistic": _OF_KERNELS,
    "svm": _OF_KERNELS,
    "forest": {"leaf": (1, 10), "tried_share": (0.1, 0.5), "components": (16, 32, 64)},
}


class Search(NamedTuple):
    chosen: Settings
    # Mean recall by settings, in the order in which they were tried.
    trials: dict[Settings, float]


def search(cases: Cases, rows: Ints, learners: Sequence[str], spans: Sequence[int], seed: int) -> Search:
    """One setting at a time, each from the best so far. It sees `rows` alone, which hold two groups or more."""
    folds = [(rows[fit], rows[test]) for fit, test in group_folds(cases.groups[rows], INNER_FOLDS)]
    trials: dict[Settings, float] = {}

    def score(settings: Settings) -> float:
        if settings not in trials:
            confusion = np.zeros((len(cases.classes),) * 2)
            for fit_rows, test_rows in folds:
                fit = cases.fit(fit_rows, replace(settings, examples=_TRIAL_EXAMPLES), seed)
                predicted = cases.predict(fit, fit_rows, test_rows).codes
                confusion += confusion_matrix(cases.codes[test_rows], predicted, len(cases.classes))
            trials[settings] = mean_recall(confusion)
        return trials[settings]

    def best(standing: Settings, rivals: Sequence[Settings]) -> Settings:
        to_beat, winner = score(standing) + LEAST_GAIN, max(rivals, key=score)
        return winner if score(winner) > to_beat else standing

    starts = [replace(DEFAULTS[learner], span=max(spans)) for learner in learners]
    chosen = best(starts[0], starts)
    for name, values in ({"span": spans} | _GRID[chosen.learner]).items():
        changes: list[dict[str, Any]] = [{name: value} for value in values]
        chosen = best(chosen, [replace(chosen, **change) for change in changes])
    return Search(chosen, trials)


def described(settings: Settings) -> dict[str, Any]:
    """The settings that bear on the learner, as users see them."""
    own = {name: getattr(settings, name) for name in _GRID[settings.learner]}
    return {"model": settings.learner, "window_s": 3 * settings.span} | own
