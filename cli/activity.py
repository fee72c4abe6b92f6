"""The command that fits an activity classifier."""

from pathlib import Path
from typing import Annotated, Any, Unpack

from typer import Argument, Option

from herdstream import activity
from herdstream.cli.fitting import Fit, run_fit
from herdstream.cli.options import DATA, Data, Jobs, Json, Out, Publish, Scheduler, Seed
from herdstream.cli.reading_options import reads_tables
from herdstream.records.reading.options import Reading


@reads_tables
def command(
    files: Annotated[
        list[Path] | None, Argument(help="Tables of acceleration, and any of fixes. Else the archive.")
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="An observation sheet: animal, date, start, end, activity.")
    ] = None,
    labels_timezone: Annotated[
        str | None, Option(metavar="ZONE", help="The sheet's time zone, if it is not that of the tables.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="logistic (the default), svm or forest.")
    ] = None,
    window_s: Annotated[
        int | None,
        Option("--window", metavar="SECONDS", help="How far back a class looks: 3, 6, … 60 (the default)."),
    ] = None,
    search: Annotated[
        bool, Option("--search", help="Choose the model, window and hyperparameters inside each fold.")
    ] = False,
    split: Annotated[
        str | None, Option(metavar="BY", help="Hold out by animal (the default) or hour.")
    ] = None,
    gps: Annotated[bool, Option(help="Use GPS features where there are fixes.")] = True,
    data: Data = DATA,
    out: Out = None,
    publish: Publish = False,
    seed: Seed = 0,
    as_json: Json = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    **reading: Unpack[Reading],
) -> None:
    """Train an activity classifier on labels from a column, a sheet or the dashboard."""
    run_fit(activity.fit_activity, locals(), _describe)


def _agreement(scores: dict[str, Any]) -> str:
    names = {
        "mean_balanced_accuracy": "mean balanced accuracy",
        "kappa": "kappa",
        "mcc": "MCC",
        "mean_f1": "F1",
    }
    return ", ".join(f"{name} {scores[key]:.3f}" for key, name in names.items())


def _describe(fit: Fit) -> list[str]:
    width = max(map(len, fit["recall"]))
    lines = [
        f"Model: {fit['model']}, over the last {fit['window_s']} s{', with GPS' * bool(fit['gps'])}",
        f"Mean recall on held-out {fit['held_out']}s: {fit['mean_recall']:.3f}",
        *(
            f"  {name:<{width}}  {recall:.3f}  of {fit['windows'][name]:,} windows"
            for name, recall in fit["recall"].items()
        ),
        f"All classes: {_agreement(fit)}",
    ]
    if fit["rumination"]:
        lines.append(f"Rumination: {_agreement(fit['rumination'])}")
    if fit["gps"]:
        lines.append(f"Mean recall without GPS: {fit['gps']['mean_recall_without']:.3f}")
    found = fit["calibration"]
    lines.append(
        f"Confidence averages {found['mean_confidence']:.3f}, and {found['share_right']:.3f} are right"
    )
    return lines
