"""What a reader of one herd's result should know of the data behind it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from herdstream.offline.correlation.settings import in_words
from herdstream.records.wording import some

NOTABLE_AUTOCORRELATION = 0.3
STRONG_AUTOCORRELATION = 0.8
NOTABLE_SHARE = 0.5


def advise(
    facts: dict[str, Any], segments: pd.DataFrame, absent: list[str], is_greedy: bool
) -> Iterator[str]:
    step, width = in_words(facts["step_s"]), facts["window"]
    if absent:
        yield f"Left out, as solitary or as sharing no step of {step} with another animal: {some(absent)}."
    if facts["tracked_share"] < NOTABLE_SHARE:
        yield f"Two or more animals were tracked together for {facts['tracked_share']:.0%} of the time."
    if facts["steps"] < 2 * (width - 1) and len(segments) == 1:
        yield f"{facts['steps']} steps are too few for two segments of {width} rows, so no change could be found."
    if not facts["cuts_at_pace"]:
        yield "The pace is uneven, so the cuts are at changes of drift or correlation, and not of pace alone."
    if wild := segments["wild_steps"].sum():
        yield f"Wild steps left out of the indices (over seven times a long step of their segment): {wild:,}."
    autocorrelation = np.average(segments["autocorrelation"].fillna(0.0), weights=segments["steps"])
    if abs(autocorrelation) > NOTABLE_AUTOCORRELATION:
        allowance = "The cuts and the bands allow for that"
        if is_greedy:
            allowance = "The greedy method ignores that, so its cuts are too many and its bands too narrow"
        elif autocorrelation > STRONG_AUTOCORRELATION:
            allowance += ", though at this strength a short segment may be a mere turn; try a wider --window"
        yield f"Steps of {step} are not independent (autocorrelation {autocorrelation:.2f}). {allowance}."
