"""Labelled windows as numbers, and the fitting and prediction of any rows of them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from herdstream.models.activity.classifier import Classifier
from herdstream.models.activity.fitting import Fit, Settings, fit_classifier
from herdstream.models.activity.inputs import FIX_INTERVAL
from herdstream.models.kernel import Bools, Floats, Floats32, Ints
from herdstream.records.errors import InputError


class Predictions(NamedTuple):
    codes: Ints
    confidence: Floats32
    read_gps: Bools

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls(np.zeros(rows, np.int64), np.ones(rows, np.float32), np.zeros(rows, bool))

    def put(self, rows: Ints, found: "Predictions") -> None:
        self.codes[rows], self.confidence[rows], self.read_gps[rows] = found


@dataclass(frozen=True)
class Cases:
    inputs: dict[int, Floats32]  # The same windows, by span.
    classes: tuple[str, ...]
    codes: Ints
    group_names: list[Any]
    groups: Ints
    weights: Floats

    @classmethod
    def of(
        cls,
        inputs: dict[int, Floats32],
        labels: NDArray[Any],
        groups: NDArray[Any],
        weights: Floats | None = None,
    ) -> Self:
        codes, names = pd.factorize(labels, sort=True)
        group_codes, group_names = pd.factorize(groups, sort=True)
        if len(names) < 2:
            raise InputError(
                f"every window is labelled {str(names[0])!r}: training needs two activities or more"
            )
        if not all(np.isfinite(each[:, :FIX_INTERVAL]).all() for each in inputs.values()):
            raise InputError("some labelled windows have features that are not finite")
        weights = np.ones(len(codes)) if weights is None else weights
        return cls(inputs, tuple(map(str, names)), codes, group_names.tolist(), group_codes, weights)

    def fit(self, rows: Ints, settings: Settings, seed: int) -> Fit | None:
        """None where the rows hold one class alone."""
        if np.ptp(self.codes[rows]) == 0:
            return None
        return fit_classifier(
            self.inputs[settings.span], self.classes, self.codes, self.groups, rows, seed, settings
        )

    def predict(self, fit: Fit | None, fitted_rows: Ints, rows: Ints, *, gps: bool = True) -> Predictions:
        if fit is None:
            return Predictions.empty(len(rows))._replace(codes=np.full(len(rows), self.codes[fitted_rows[0]]))
        classifier: Classifier = fit.classifier if gps else replace(fit.classifier, with_gps=None)
        inputs = self.inputs[classifier.span][rows]
        codes, confidence = classifier.predict_inputs(inputs)
        known = np.array([self.classes.index(name) for name in classifier.classes])
        return Predictions(known[codes], confidence, classifier.reads_gps(inputs))
