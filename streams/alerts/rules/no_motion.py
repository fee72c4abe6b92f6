"""An animal lay quiet and then stopped moving altogether."""

from herdstream.models.kernel import Bools
from herdstream.streams.alerts.motionless import MotionlessRule


class NoMotion(MotionlessRule):
    def fits(self, abrupt: Bools) -> Bools:
        return ~abrupt

    def words(self, name: str, since: str) -> str:
        return f"{name} may be dead: its collar has felt no movement at all since {since}."
