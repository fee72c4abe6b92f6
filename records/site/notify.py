"""The site file's `[notify]` section: who is told of incidents, and when. docs/incidents.md describes it."""

from functools import cached_property
from typing import Any, ClassVar, Literal, TypeAlias, get_args

import msgspec

from herdstream.records.checks import check_id, minute_of_day
from herdstream.records.errors import InputError
from herdstream.records.site.addresses import check_plain_address, check_variable
from herdstream.records.site.converting import convert
from herdstream.records.site.sources import duration_s

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
# Each with words that name no place. Of two alerts that are equally grave, the earlier here gives the title.
PROBLEMS = {
    "down": "Not moving",
    "outage": "Collars not heard",
    "collar": "Collar trouble",
    "fence": "Past a fence",
    "proximity": "Too close",
    "disturbance": "Herd disturbed",
    "oestrus": "May be in heat",
    "health": "May be unwell",
    "split": "Herd split",
    "apart": "Away from the herd",
    "travel": "Herd on the move",
    "battery": "Battery low",
    "pasture": "Pasture low",
    "unusual": "Unusual behaviour",
}
# As mere notes, these stay in the inbox unless a recipient asks for them.
_NEEDING_NO_ACTION = ("travel", "unusual")


def _quiet_minutes(hours: tuple[Any, ...]) -> tuple[int, ...]:
    minutes = tuple(minute_of_day(each, "quiet_hours") for each in hours)
    if minutes and (len(minutes) != 2 or minutes[0] == minutes[1]):
        raise InputError('quiet_hours: give a start and a different end, as ["22:00", "06:00"]')
    return minutes


class _Recipient(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, tag_field="kind"):
    """A kind's tag is also the name of its file in streams/incidents/channels/."""

    # People are sent several notices in one message, and are spared floods and late all-clears.
    is_person: ClassVar[bool] = False
    is_told_of_acknowledgements: ClassVar[bool] = False

    # None stands for all.
    herds: tuple[str, ...] | None = None
    problems: tuple[str, ...] | None = None
    min_severity: Severity | None = None
    simulated: bool = False
    # It is told only of what nobody has acknowledged for this long.
    escalate_after: str | None = None
    # In place of the site's. An empty list means none.
    quiet_hours: tuple[Any, ...] | None = None
    positions: bool = True

    def __post_init__(self) -> None:
        for key in ("herds", "problems"):
            if getattr(self, key) == ():
                raise InputError(f"{key}: it is an empty list; for all, leave it out")
        for herd_id in self.herds or ():
            check_id(herd_id, "herds")
        for problem in set(self.problems or ()) - PROBLEMS.keys():
            raise InputError(f"problems: there is no {problem!r}; use {', '.join(PROBLEMS)}")
        if self.escalate_after is not None:
            duration_s(self.escalate_after, "escalate_after")
        _quiet_minutes(self.quiet_hours or ())

    def wants(self, problem: str, severity: str) -> bool:
        if self.problems is not None and problem not in self.problems:
            return False
        is_idle = problem in _NEEDING_NO_ACTION and self.problems is None
        return SEVERITIES.index(severity) >= SEVERITIES.index(
            self.min_severity or ("warning" if is_idle else "info")
        )


class WebhookRecipient(_Recipient, frozen=True, kw_only=True, tag="webhook"):
    is_told_of_acknowledgements: ClassVar[bool] = True

    secret_env: str
    url: str | None = None
    # For an address that is itself a secret.
    url_env: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_variable(self.secret_env, "secret_env")
        if (self.url is None) == (self.url_env is None):
            raise InputError("url: give either url or url_env")
        if self.url is not None:
            check_plain_address(self.url, "url", "; or put it in the variable that url_env names")
        if self.url_env is not None:
            check_variable(self.url_env, "url_env")


class AppriseRecipient(_Recipient, frozen=True, kw_only=True, tag="apprise"):
    is_person: ClassVar[bool] = True

    url_env: str
    # Messages are forwarded and kept by others, so they say where an animal is only on request.
    positions: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_variable(self.url_env, "url_env")


class GundiRecipient(_Recipient, frozen=True, kw_only=True, tag="gundi"):
    key_env: str = "GUNDI_API_KEY"
    url: str = "https://sensors.api.gundiservice.org/v2"
    # EarthRanger's types of event: the usual one, and others by problem.
    event_type: str = "herdstream_incident"
    event_types: dict[str, str] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_variable(self.key_env, "key_env")
        check_plain_address(self.url, "url")
        for problem in self.event_types.keys() - PROBLEMS.keys():
            raise InputError(f"event_types: there is no problem {problem!r}; use {', '.join(PROBLEMS)}")


Recipient: TypeAlias = WebhookRecipient | AppriseRecipient | GundiRecipient
_KINDS = sorted(each.__struct_config__.tag for each in get_args(Recipient))


class Notify(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    # Where people open the dashboard, for the links in messages.
    dashboard_url: str | None = None
    quiet_hours: tuple[Any, ...] = ()
    # The least severity that is sent during quiet hours.
    wake_for: Literal["warning", "critical", "nothing"] = "critical"
    # How long a problem must stay away before its all-clear is sent.
    all_clear_after: str = "15m"
    # Recipients by name. They are converted one by one, so that a mistake has its key.
    to: dict[str, Any] = {}

    def __post_init__(self) -> None:
        _quiet_minutes(self.quiet_hours)
        duration_s(self.all_clear_after, "all_clear_after")
        url = self.dashboard_url
        if url is not None and (not url.startswith(("http://", "https://")) or set(url) & set("@?# \r\n")):
            raise InputError("dashboard_url: write it like https://herds.example.org, with no login or query")
        for name in self.recipients:
            check_id(name, "to")

    @cached_property
    def recipients(self) -> dict[str, Recipient]:
        found = {}
        for name, entry in self.to.items():
            if not isinstance(entry, dict) or entry.get("kind") not in _KINDS:
                raise InputError(f"to.{name}: it needs a kind, one of {', '.join(_KINDS)}")
            if entry["kind"] == "apprise" and "url" in entry:
                raise InputError(f"to.{name}.url: it holds a login, so name a variable for it in url_env")
            found[name] = convert(f"to.{name}", entry, Recipient)
        return found

    def quiet_minutes(self, recipient: Recipient | None = None) -> tuple[int, ...]:
        """The minutes of the local day at which quiet hours start and end, or nothing."""
        own = recipient.quiet_hours if recipient else None
        return _quiet_minutes(self.quiet_hours if own is None else own)
