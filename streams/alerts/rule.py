"""What a rule is. It keeps no state: it judges new rows of one feed by what came before them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from herdstream.models.kernel import Bools, Ints
from herdstream.records.roster import Roster
from herdstream.streams.alerts.cast import Group
from herdstream.streams.alerts.feeds import Feed
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story

Severity = Literal["info", "warning", "critical"]


class Verdicts(NamedTuple):
    """Looks at subjects, in any order. An alert opens at the first wrong one, and closes at a fine one.

    Leave room between the two, so that an alert does not flicker. A look must rest on nothing after its time.
    """

    subject: Ints
    time_us: Ints
    wrong: Bools
    fine: Bools
    # When the trouble began, for the wrong ones.
    since_us: Ints
    # Explains the look at a place in these arrays. It is called only for those that open an alert.
    tell: Callable[[int], Story]

    @staticmethod
    def joined(parts: "list[Verdicts]") -> "Verdicts":
        starts = np.cumsum([0, *(len(part.subject) for part in parts)])

        def tell(at: int) -> Story:
            part = int(starts.searchsorted(at, "right")) - 1
            return parts[part].tell(at - starts[part])

        return Verdicts._make([*map(np.concatenate, zip(*(part[:-1] for part in parts), strict=True)), tell])


class Rule(ABC):
    """Define a subclass in a file of `rules/`. The file's name is the rule's."""

    problem: ClassVar[str]
    severity: ClassVar[Severity] = "warning"
    # New rows of these feeds are judged. The others are only read.
    judges: ClassVar[tuple[Feed, ...]]
    reads: ClassVar[tuple[Feed, ...]] = ()
    # What the verdicts' subjects are. Only with "animal_id" does an alert name an animal.
    about: ClassVar[str] = "animal_id"
    # Problems that explain this one. It opens no alert while the animal or its herd has one, or for so long after.
    explained_by: ClassVar[tuple[str, ...]] = ()
    explained_for_us: ClassVar[int] = 0
    # Judged every minute, where the others are every ten. No other problem can explain it.
    urgent: ClassVar[bool] = False
    # Judged as time passes, with or without new rows.
    by_clock: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    def applies(self, group: Group, roster: Roster) -> bool:
        """Whether there is anything to watch for in these animals."""
        return True

    def groups_among(self, scene: Scene, animal: Ints) -> Iterator[tuple[int, Group, Bools]]:
        """Each group that the rule applies to, with its number and which of some looks are at its animals."""
        for number, group in enumerate(scene.cast.groups):
            if self.applies(group, scene.roster) and (own := scene.cast.group_of[animal] == number).any():
                yield number, group, own

    def settled_us(self, until_us: int) -> int:
        """The newest row that can be judged when everything up to a time is known."""
        return until_us

    @abstractmethod
    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts | None:
        """`rows` are those of the feed's ledger that are new, in order of subject and time."""
