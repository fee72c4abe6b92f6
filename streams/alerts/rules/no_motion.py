"""A collar stopped moving altogether, with no sign that it has come off."""

from herdstream.models.kernel import Bools
from herdstream.streams.alerts.motionless import MotionlessRule


class NoMotion(MotionlessRule):
    def fits(self, came_off: Bools) -> Bools:
        return ~came_off

    def words(self, name: str, since: str) -> str:
        return f"{name} may be dead: its collar has felt no movement at all since {since}."
