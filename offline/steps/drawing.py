"""Each animal's steps with their alternatives."""

import numpy as np

from herdstream.models.kernel import Floats
from herdstream.models.steps.alternatives import fit_movement
from herdstream.models.steps.model import Drawing
from herdstream.models.steps.paths import StepRule, Steps
from herdstream.offline.steps.herds import Herd
from herdstream.offline.steps.settings import StepSettings
from herdstream.offline.steps.study import BLOCKS, Member
from herdstream.records.errors import InputError
from herdstream.records.habitat.plane import Plane

LEAST_STEPS = 20
# The paper's 5 and amt's 15. A small study can afford more, which leaves less to the luck of the draw.
ALTERNATIVES_BY_DISTANCE, ALTERNATIVES_IN_TIME, ALTERNATIVES_IF_FEW, FEW_STEPS = 5, 15, 50, 5_000
MOST_OPTIONS = 50_000_000


def draw_members(
    herds: list[Herd], steps: list[Steps], rule: StepRule, plane: Plane, settings: StepSettings
) -> tuple[Drawing, list[Member]]:
    total = sum(map(len, steps))
    in_time = ALTERNATIVES_IF_FEW if total <= FEW_STEPS else ALTERNATIVES_IN_TIME
    alternatives = settings.alternatives or (ALTERNATIVES_BY_DISTANCE if rule.by_distance else in_time)
    if total * (alternatives + 1) > MOST_OPTIONS:
        raise InputError(
            f"{total:,} steps with {alternatives} alternatives each are over the limit of {MOST_OPTIONS:,} "
            "options. Take fewer --alternatives, longer steps, or a shorter span (--start, --end)."
        )
    own = [
        (index, name, steps[index].take(slice(*np.searchsorted(steps[index].animal, [animal, animal + 1]))))
        for index, herd in enumerate(herds)
        for animal, name in enumerate(herd.animal_ids)
    ]
    moves: dict[str, list[Floats]] = {}
    for _, name, each in own:
        moves.setdefault(name, []).append(np.array([each.length_m / plane.stretch(each.start), each.turn]))
    by_name = {name: np.hstack(parts) for name, parts in moves.items()}
    # An animal with too few steps to describe its movement borrows everyone's.
    described = {name: each for name, each in by_name.items() if each.shape[1] >= LEAST_STEPS}
    movements = [
        fit_movement(each[0], each[1], rule)
        for each in (*described.values(), np.hstack(list(by_name.values())))
    ]
    drawing = Drawing(settings.seed, alternatives, tuple(described), np.array(movements))
    edges_us = [
        np.quantile(each.end_us, np.arange(1, BLOCKS) / BLOCKS) if len(each) else np.empty(0)
        for each in steps
    ]
    return drawing, [
        Member(
            name,
            index,
            drawing.choices(each, rule, herds[index].animal_ids, plane.stretch(each.start)),
            np.searchsorted(edges_us[index], each.end_us),
        )
        for index, name, each in own
        if len(each)
    ]
