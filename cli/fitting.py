"""What the `fit` commands share."""

import json
from collections.abc import Callable
from typing import Any

from herdstream.cli.console import progress_bars

Fit = dict[str, Any]


def run_fit(fit: Callable[..., Fit], arguments: dict[str, Any], describe: Callable[[Fit], list[str]]) -> None:
    """Call a Python function with a command's `locals()`, which bear its keywords' names, and print the result.

    An option that is None is left out, so that the function's default holds.
    """
    keywords = {name: value for name, value in arguments.items() if value is not None}
    files, as_json, reading = keywords.pop("files", []), keywords.pop("as_json"), keywords.pop("reading")
    with progress_bars(transient=True) as on_progress:
        fitted = fit(files, on_progress=on_progress, **keywords, **reading)
    print(json.dumps(fitted, indent=2) if as_json else "\n".join([*describe(fitted), *_standing(fitted)]))


def _standing(fitted: Fit) -> list[str]:
    from herdstream.streams.live.listing import stated_fault

    if fitted["published"]:
        state = "published"
    elif fault := stated_fault(fitted):
        state = f"saved, and cannot be published: {fault}"
    else:
        state = f"saved; `herdstream models publish {fitted['version']}` activates it"
    simulated = ["It learnt from simulated animals, and is used on simulated herds alone."]
    return [f"{fitted['version']} is {state}.", *simulated * fitted["simulated"]]
