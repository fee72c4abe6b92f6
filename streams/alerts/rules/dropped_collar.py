"""A collar stopped moving altogether, and either cooled at once or had been in ordinary activity until then."""

from herdstream.models.kernel import Bools
from herdstream.streams.alerts.motionless import MotionlessRule


class DroppedCollar(MotionlessRule):
    def fits(self, came_off: Bools) -> Bools:
        return came_off

    def words(self, name: str, since: str) -> str:
        return (
            f"The collar of {name} has probably come off: it has lain quite still since {since}. "
            "A sudden death can look the same."
        )
