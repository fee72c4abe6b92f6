"""Results as people read them."""

from collections.abc import Iterable
from typing import Any

from herdstream.records.wording import some

IDS_LISTED = 20


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {rows:,}" for name, rows in counts.items()) or "none"


def describe_counts(counts: Iterable[tuple[str, str, str, int]]) -> str:
    """Of the rows that `herdstream.process` returns."""
    herds: dict[str, dict[str, dict[str, int]]] = {}
    for herd_id, what, name, rows in counts:
        herds.setdefault(herd_id, {"results": {}, "flagged": {}})[what][name] = rows
    described = (
        f"Herd {herd_id!r}\n  Rows of results: {_counts(own['results'])}\n  Flagged: {_counts(own['flagged'])}"
        for herd_id, own in herds.items()
    )
    return "\n".join(described) or "There are no new results."


def _some(ids: list[str]) -> str:
    return f"{len(ids):,}: {some(map(repr, ids), IDS_LISTED)}" if ids else ""


def describe_inspection(found: dict[str, Any]) -> str:
    facts = {
        "Format": found["format"],
        "Rows": f"{found['rows']:,}",
        "Understood": f"\n{'':<14}".join(
            f"{ours} from {theirs}" for ours, theirs in found["columns"].items()
        ),
        "Herds": _some(found["herds"]),
        "Animals": _some(found["animal_ids"]),
        "Devices": _some(found["device_ids"]),
        "Deployments": len(found["deployments"]),
        "Fixes": f"{found['fixes']:,}",
        **{
            kind.capitalize(): found[kind] and f"{found[kind]:,}"
            for kind in ("samples", "readings", "measurements")
        },
        "From": found["first_time"],
        "To": found["last_time"],
        "First fix": ", ".join(
            f"{name} {at}" for name, at in (found["first_fix"] or {}).items() if at is not None
        ),
        "Flagged": _counts(found["flagged"]),
    }
    return "\n".join(f"{name:<14}{fact}" for name, fact in facts.items() if fact)
