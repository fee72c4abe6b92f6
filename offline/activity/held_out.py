"""The windows on which a new version and the active one are compared."""

import numpy as np
import pandas as pd

from herdstream.models.kernel import Floats
from herdstream.models.units import SECOND_US
from herdstream.offline.activity.cases import Cases
from herdstream.offline.activity.sample import LabelledWindows, class_keys
from herdstream.offline.activity.training import Trained
from herdstream.offline.jobs.publishing import case_ids
from herdstream.records.storage.registry import Arrays, Version
from herdstream.streams.live.activity import load

# Windows that a version keeps, so that another can be scored beside it.
KEPT_CASES = 6_000


def held_out_cases(cases: Cases, windows: LabelledWindows, trained: Trained) -> Arrays:
    """The loss is 1 for a wrong class, and weights make its mean 1 − mean recall."""
    # A window whose label has been corrected is another case.
    case = case_ids(windows.animals + "\n" + windows.labels, windows.time_us)
    rank = pd.Series(case).groupby(cases.codes).rank(method="first").to_numpy()
    kept = rank <= KEPT_CASES // len(cases.classes)
    codes = cases.codes[kept]
    return {f"inputs_{span}": inputs[kept] for span, inputs in cases.inputs.items()} | {
        "case": case[kept],
        "trained": case[~kept],
        "loss": (trained.predicted[kept] != codes).astype(float),
        "weight": 1 / np.bincount(codes)[codes],
        "classes": np.array(cases.classes),
        "codes": codes,
        "rate_hz": windows.rate_hz[kept],
        "time_us": windows.time_us[kept],
    }


def held_out_loss(version: Version, held_out: Arrays) -> Floats:
    model = load(version)
    assert model.classifier is not None
    if (inputs := held_out.get(f"inputs_{model.span}")) is None:
        return np.full(len(held_out["case"]), np.nan)
    keys = class_keys(np.array([*model.classes, *held_out["classes"].tolist()], object))[0]
    called, true = (
        keys[model.classifier.predict_inputs(inputs)[0]],
        keys[len(model.classes) + held_out["codes"]],
    )
    fair = model.suits(held_out["rate_hz"])
    if version.arrays["format"] == 1:
        # Such a version did not note the windows that it learnt, so any in its span of time may be among them.
        first_s, last_s = (
            pd.Timestamp(version.description[key]).timestamp() for key in ("first_time", "last_time")
        )
        time_s = held_out["time_us"] // SECOND_US
        fair &= (time_s < first_s) | (time_s > last_s)
    return np.where(fair, called != true, np.nan)
