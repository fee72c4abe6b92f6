"""The commands that manage access tokens."""

import sys
from typing import Annotated

from typer import Argument, Option, Typer

from herdstream import tokens
from herdstream.cli.options import DATA, Data, Json
from herdstream.streams.web.grants import Role

app = Typer(help="Create, list and revoke access tokens, also while the service runs.", no_args_is_help=True)


@app.command()
def create(
    name: Annotated[str, Argument(help="Says whose it is, and is what you revoke it by.")],
    role: Annotated[
        Role,
        Option(
            help="ingest writes, viewer reads, staff also acknowledges, admin does all, metrics reads /metrics."
        ),
    ],
    data: Data = DATA,
    herd: Annotated[list[str] | None, Option(help="Only this herd. It can be repeated.")] = None,
    coarse_m: Annotated[float | None, Option(help="A viewer sees positions on a grid of this size.")] = None,
    delay: Annotated[
        str | None, Option(metavar="DURATION", help="A viewer sees rows once they are this old: 6h, 7d.")
    ] = None,
) -> None:
    """Make a token, and print it this once."""
    print(tokens.create_token(name, data, role=role, herd=herd or None, coarse_m=coarse_m, delay=delay))
    print(f"This token is for the service on {data}, and cannot be shown again.", file=sys.stderr)


@app.command("list")
def list_tokens(data: Data = DATA, as_json: Json = False) -> None:
    """Show what each stored token allows."""
    listed = tokens.list_tokens(data)
    if as_json:
        print(listed.to_json(orient="records", date_format="iso", date_unit="s", indent=2))
    elif listed.empty:
        print("No tokens are stored.")
    else:
        listed["herds"] = [", ".join(herds or ["(all)"]) for herds in listed["herds"]]
        print(listed.astype(object).where(listed.notna(), "").to_string(index=False))


@app.command()
def revoke(name: Annotated[str, Argument(help="The token's name.")], data: Data = DATA) -> None:
    """End a token's access, at once."""
    tokens.revoke_token(name, data)
    print(f"Revoked {name!r}.")
