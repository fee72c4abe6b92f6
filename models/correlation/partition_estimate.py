"""One segment's model, indices and bands."""

import math
from typing import Any

import numpy as np

from herdstream.models.correlation.dependence import measure_dependence
from herdstream.models.correlation.estimate import Estimate, WindowSums, estimate_correlation
from herdstream.models.correlation.indices import (
    STILL_M2_S,
    Inflation,
    choose_fit,
    correlate,
    find_degeneracy,
    fit_models,
)
from herdstream.models.correlation.partition_weights import Steps
from herdstream.models.kernel import Bools, Floats

WILD = 50.0  # Times the ninth decile of the squared steps. One such step can outweigh thousands.
_FIELDS = [name for name in Estimate._fields if name != "regime_since_s"]
_PARAMETERS = ("velocity_x_m_s", "velocity_y_m_s", "sigma_m2_s", "rho_m2_s")


def describe_segment(terms: Floats, step_s: float, dispersion: Inflation | None) -> dict[str, Any]:
    """The fields of an `Estimate`, and a `note` if the steps are degenerate. `terms` are rows of `WindowSums`.

    With the series' `dispersion`, wild steps are left out and the bands allow for all that the stream's do. With
    None all is as in corrMove.
    """
    sums = WindowSums.of_regime(terms, None if dispersion is None else _find_tame(terms))
    steps = sums.steps
    degeneracy = find_degeneracy(steps)
    has_pairs = not degeneracy and sums.dependence.pairs > 0
    found: dict[str, Any]
    if dispersion is not None and has_pairs:
        found = estimate_correlation(sums, step_s, dispersion=dispersion)._asdict()
    else:
        model, indices, _ = correlate(steps, step_s)
        found = {
            "model": model,
            "step_s": step_s,
            "steps": round(steps.steps),
            "animals": steps.animals / steps.steps,
        }
        for name, index in indices._asdict().items():
            found |= zip((name, f"{name}_low", f"{name}_high"), index, strict=True)
        if not degeneracy:
            fits = fit_models(steps)
            fit = choose_fit(fits)
            found |= {name: getattr(fit, name) for name in _PARAMETERS}
            found["aicc_margin"] = fits["UU"].aicc - fit.aicc
        if has_pairs:
            found["autocorrelation"] = measure_dependence(steps, sums.dependence).overall
    return {name: found.get(name, math.nan) for name in _FIELDS} | {
        "wild_steps": len(terms) - found["steps"],
        "note": degeneracy,
    }


def _find_tame(terms: Floats) -> Bools:
    squares_m2_s = Steps.of(terms).squares_m2_s
    moving_m2_s = squares_m2_s[squares_m2_s > STILL_M2_S]
    return squares_m2_s <= (
        WILD * np.quantile(moving_m2_s, 0.9, method="lower") if len(moving_m2_s) else math.inf
    )
