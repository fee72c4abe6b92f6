"""What each variable of a fit measures, in words."""

import pandas as pd

from herdstream.models.steps.terms import AT_START, variables_in
from herdstream.models.units import HOUR_US, SECOND_US, duration_text
from herdstream.offline.steps.study import Study


def meanings_of(study: Study) -> pd.DataFrame:
    scales, layers = study.surveyor.scales, study.habitat.layers
    meanings = {
        "environment_density": f"The share of the ground within {scales.environment_m:.3g} m that is covered",
        "social_density": f"The share of the other animals within {scales.social_m:.3g} m",
        "sleep_site": "1 straight towards the sleep site, -1 straight away",
        "road": "1 within 3 m of a road",
        "road_start": "1 if the step starts on a road",
        "recently_used": f"How many others came within {scales.used_m:.3g} m "
        f"in the last {duration_text(scales.recent_s * SECOND_US)}",
        "ever_used": f"1 if another animal came within {scales.used_m:.3g} m "
        + ("before or after the step" if study.surveyor.look_ahead else "at any earlier time"),
        "path": "1 within 1 m of a path",
        "path_start": "1 if the step starts on a path",
        "visible_neighbours": "The share of the other animals that no cover hides",
        "slope": "The rise from the step's start, in metres",
        "morning": f"Before 12:00, at UTC{study.rule.utc_offset_us / HOUR_US:+.3g} h",
        "midday": "From 12:00 to 15:00",
        "evening": "From 15:00",
        "night": "From 18:00 to 06:00",
        "step_length": "In metres",
        "log_step_length": "Its natural logarithm",
        "cos_turn": "1 straight on, -1 straight back",
        "cos_2turn": "1 straight on or back, -1 at a right angle",
    }
    meanings |= dict.fromkeys(layers.covariates, "Your raster, at the step's end")
    meanings |= {name + AT_START: "Your raster, at the step's start" for name in layers.covariates}
    meanings |= dict.fromkeys(study.functions, "Your function")
    return pd.DataFrame(
        [(name, meanings[name]) for name in variables_in(study.terms)], columns=["variable", "meaning"]
    )
