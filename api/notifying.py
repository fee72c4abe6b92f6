"""Trying the recipients of incidents."""

from collections.abc import Iterable
from pathlib import Path

from herdstream.records.errors import InputError
from herdstream.records.site.settings import load_site


def notify(site: Path | str, to: str | Iterable[str] | None = None) -> dict[str, str | None]:
    """Send a test message to each of a site file's recipients, or to those named, whatever their quiet hours.

    Returns, by name, why it was not delivered, or None if it was.
    """
    from concurrent.futures import ThreadPoolExecutor

    from herdstream.streams.incidents.sending import send, trial_message
    from herdstream.streams.log.interface import now_us
    from herdstream.streams.remote import RemoteFailure

    settings = load_site(Path(site))
    recipients = settings.notify.recipients
    if not recipients:
        raise InputError(f"{site} names no recipient: add a section such as [notify.to.farmer]")
    names = list(dict.fromkeys(recipients if to is None else [to] if isinstance(to, str) else to))
    for name in set(names) - recipients.keys():
        raise InputError(f"{site} has no recipient {name!r}. It has: {', '.join(recipients)}")

    def failure_of(name: str) -> str | None:
        try:
            send(recipients[name], [trial_message(name, settings, now_us())], settings)
        except RemoteFailure as error:
            return str(error)
        return None

    with ThreadPoolExecutor(8) as pool:
        return dict(zip(names, pool.map(failure_of, names), strict=True))
