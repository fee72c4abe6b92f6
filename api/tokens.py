"""Access tokens. A running service follows each change at once."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from herdstream.records.storage.store import DEFAULT_DIRECTORY, Store
from herdstream.streams.web.grants import Grant, Role
from herdstream.streams.web.tokens import Tokens

if TYPE_CHECKING:
    import pandas as pd


def create_token(
    name: str,
    data: Path | str = DEFAULT_DIRECTORY,
    *,
    role: Role,
    herd: str | Iterable[str] | None = None,
    coarse_m: float | None = None,
    delay: str | None = None,
) -> str:
    """Make a token, which cannot be shown again. `herd` takes one id or several; without it, all are allowed.

    A viewer can be limited to positions on a grid of `coarse_m`, and to rows older than `delay`, such as "6h".
    """
    herds = None if herd is None else (herd,) if isinstance(herd, str) else tuple(map(str, herd))
    grant = Grant(name, role, herds, None if coarse_m is None else float(coarse_m), delay)
    return Tokens(Store(data)).create(grant)


def list_tokens(data: Path | str = DEFAULT_DIRECTORY) -> "pd.DataFrame":
    """What each stored token allows, and when it was created and revoked."""
    import pandas as pd

    columns = [*Grant.__struct_fields__, "created", "revoked"]
    return pd.DataFrame(Tokens(Store(data, create=False)).listed(), columns=columns)


def revoke_token(name: str, data: Path | str = DEFAULT_DIRECTORY) -> None:
    Tokens(Store(data, create=False)).revoke(name)
