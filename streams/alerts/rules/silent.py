"""One collar has not been heard for much longer than its ordinary gaps."""

import numpy as np

from herdstream.models.kernel import Ints
from herdstream.models.units import DAY_US, HOUR_US
from herdstream.streams.alerts.feeds import HEARD, Feed
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.silence import silences
from herdstream.streams.alerts.story import Story


class Silent(Rule):
    problem, judges, by_clock = "collar", (HEARD,), True

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts:
        heard, (_, gaps) = scene[HEARD], scene.shared(silences)
        due_us = gaps.start_us + gaps.allowed_us
        # Any word from a collar ends its alert.
        back = heard.between(np.arange(len(scene.names)), *scene.clock_span_us)
        wrong = np.arange(len(due_us) + len(back)) < len(due_us)

        def tell(at: int) -> Story:
            start_us = gaps.start_us[at]
            time_us = np.append(
                heard.time_us(heard.between(gaps.animal[at], start_us - 2 * DAY_US, start_us)), due_us[at]
            )
            return Story(
                f"Nothing has been heard from the collar of {scene.names[gaps.animal[at]]} "
                f"since {scene.when(start_us)}.",
                "Time since the collar was last heard",
                "h",
                {"Silence": (time_us[1:], np.diff(time_us) / HOUR_US)},
                gaps.allowed_us[at] / HOUR_US,
            )

        time_us = np.concatenate([due_us, heard.time_us(back)])
        since_us = np.concatenate([gaps.start_us, 0 * back])
        return Verdicts(
            np.concatenate([gaps.animal, heard.subject(back)]), time_us, wrong, ~wrong, since_us, tell
        )
