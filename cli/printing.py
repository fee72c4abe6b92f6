"""Results as people read them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

IDS_LISTED = 20


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {rows:,}" for name, rows in counts.items()) or "none"


def describe_counts(counts: "pd.DataFrame") -> str:
    lines = []
    for herd_id, rows in counts.groupby("herd_id"):
        lines.append(f"Herd {herd_id!r}")
        for what, title in (("results", "Rows of results"), ("flagged", "Flagged")):
            chosen = rows[rows["what"] == what]
            lines.append(f"  {title}: {_counts(dict(zip(chosen['name'], chosen['rows'], strict=True)))}")
    return "\n".join(lines) or "There are no new results."


def _some(ids: list[str]) -> str:
    return (
        f"{len(ids):,}: {', '.join(map(repr, ids[:IDS_LISTED]))}{', …' * (len(ids) > IDS_LISTED)}"
        if ids
        else ""
    )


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
