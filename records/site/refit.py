"""The site file's schedule of refits."""

from typing import Any

import msgspec

from herdstream.records.errors import InputError
from herdstream.records.model_kinds import KINDS
from herdstream.records.site.converting import convert
from herdstream.records.site.sources import duration_s


class RefitJob(msgspec.Struct, frozen=True):
    every: str
    publish: bool = False
    # Also refit, at most once a day, while the active version is stale.
    when_stale: bool = False
    # The section's other keys, which are options of the fit.
    settings: dict[str, Any] = {}

    def __post_init__(self) -> None:
        duration_s(self.every, "every")


def read_schedule(section: Any) -> dict[str, RefitJob]:
    if not isinstance(section, dict):
        raise InputError("refit: it must hold a section for each kind of model, as [refit.activity]")
    schedule = {}
    for kind, keys in section.items():
        if kind not in KINDS or not isinstance(keys, dict):
            raise InputError(f"refit: `{kind}` is not a section for one of {', '.join(KINDS)}")
        settings = dict(keys)
        own = {key: settings.pop(key) for key in ("every", "publish", "when_stale") if key in keys}
        # `every` is the schedule's, so a fit's own option of that name is written `step`.
        if "step" in settings:
            settings["every"] = settings.pop("step")
        schedule[kind] = convert(f"refit.{kind}", own | {"settings": settings}, RefitJob)
    return schedule
