"""The commands of the model registry."""

from typing import Annotated

from typer import Argument, Option, Typer

from herdstream import versions
from herdstream.cli.options import DATA, Data, Json

app = Typer(help="List, publish and roll back versions of models.", no_args_is_help=True)


@app.command("list")
def list_versions(data: Data = DATA, as_json: Json = False) -> None:
    """Show every version, which are active, and which are stale."""
    listed = versions.list_models(data)
    if as_json:
        print(listed.to_json(orient="records", indent=2))
        return
    for row in listed.fillna("").to_dict("records"):
        state = "active" if row["active"] else "earlier" if row["published"] else "saved"
        facts = [
            row["score"],
            row["fitted"] and f"fitted {row['fitted'][:10]}",
            "simulated" * row["simulated"],
        ]
        print(f"{row['version']:<16}{state:<9}{'; '.join(filter(None, facts))}".rstrip())
        for title, note in (("Problem", row["problem"]), ("Stale", row["stale"])):
            if note:
                print(f"{'':<16}{title}: {note}.")
    if listed.empty:
        print("There are no models yet. `herdstream fit` makes one.")


@app.command()
def publish(
    version: Annotated[str, Argument(help="As activity-2.")],
    data: Data = DATA,
    even_if_worse: Annotated[
        bool, Option("--even-if-worse", help="Do not compare it with the active version.")
    ] = False,
) -> None:
    """Check a version and make it the active one, also in a running service."""
    versions.publish_model(version, data, even_if_worse=even_if_worse)
    print(f"{version} is active.")


@app.command()
def rollback(
    kind: Annotated[str | None, Argument(help="As activity. Needed if several kinds are active.")] = None,
    data: Data = DATA,
) -> None:
    """Withdraw the active version, in favour of the one before it."""
    active = versions.rollback_model(kind, data)
    print(f"{active} is active." if active else "No model of that kind is active now.")
