"""The kinds of model. Each has a loader, `streams/live/KIND.py`, and a job, `offline/KIND/job.py`."""

# These follow a herd's fixes, and each writes the table of its name.
FOLLOWER_KINDS = ("steps", "clusters", "jsmm")
KINDS = ("activity", "environment", *FOLLOWER_KINDS)
