"""The kinds of model. A line here, and files of the kind's name, are all that a new one needs.

| File | Holds |
|---|---|
| `streams/live/KIND.py` | `load(version)`, the model as the stream runs it |
| `offline/KIND/job.py` | `refit` and `held_out_loss`, as `offline.jobs.publishing.Job` states them |
| `cli/KIND.py`, if there is one | `command`, which becomes `herdstream fit KIND` |
"""

from typing import NamedTuple


class Kind(NamedTuple):
    # For the dashboard.
    title: str
    about: str
    # It is a `streams.live.following.Follower`: it is given each herd's fixes, and writes the table of its name.
    follows: bool = True


KINDS = {
    "activity": Kind("Activity", "Tells grazing, ruminating and the like from the collar's movement.", False),
    "environment": Kind(
        "Pasture", "Estimates pasture, or anything else that you measure, from the herd's behaviour.", False
    ),
    "steps": Kind(
        "Preferred ground", "Says which ground the animals choose, and how surprising each step is."
    ),
    "clusters": Kind("Groups", "Sorts animals into groups by the places that they use."),
    "jsmm": Kind(
        "Expected moves", "Says where an animal is likely to go next, also for a species with few tracks."
    ),
}
FOLLOWER_KINDS = tuple(name for name, kind in KINDS.items() if kind.follows)
