"""A collar went straight from ordinary activity to no movement at all."""

from herdstream.models.kernel import Bools
from herdstream.streams.alerts.motionless import MotionlessRule


class DroppedCollar(MotionlessRule):
    def fits(self, abrupt: Bools) -> Bools:
        return abrupt

    def words(self, name: str, since: str) -> str:
        return (
            f"The collar of {name} has probably come off: it went from ordinary activity to none before {since}. "
            "A sudden death looks the same."
        )
