"""Many collars have gone quiet together, as when a gateway is down."""

import numpy as np

from herdstream.models.kernel import Ints
from herdstream.models.units import HOUR_US
from herdstream.streams.alerts.feeds import HEARD, Feed
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.silence import collars_heard, silences
from herdstream.streams.alerts.story import Story


class Outage(Rule):
    problem, judges, about, by_clock = "outage", (HEARD,), "herd_id", True

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts | None:
        outages, _ = scene.shared(silences)
        if not outages:
            return None
        start_us, found_us, end_us, collars, _ = np.array(outages).T
        ends_us = end_us[~((found_us <= end_us[:, None]) & (end_us > end_us[:, None])).any(axis=1)]
        wrong = np.arange(len(outages) + len(ends_us)) < len(outages)

        def tell(at: int) -> Story:
            time_us = found_us[at] - HOUR_US * np.arange(48)[::-1]
            return Story(
                f"{collars[at]} collars went quiet together at about {scene.when(start_us[at])}. "
                "A gateway or the network may be down.",
                "Collars heard in each hour",
                "collars",
                {"Heard": (time_us, collars_heard(scene, time_us - HOUR_US, time_us))},
            )

        time_us, since_us = np.concatenate([found_us, ends_us]), np.concatenate([start_us, ends_us])
        return Verdicts(0 * time_us, time_us, wrong, ~wrong, since_us, tell)
