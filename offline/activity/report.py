"""The report of an activity fit."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from herdstream.models.activity.calibration import BINS, reliability
from herdstream.models.activity.confusion import confusion_matrix, mean_recall
from herdstream.offline.activity.cases import Cases
from herdstream.offline.activity.sample import LabelledWindows
from herdstream.offline.activity.search import INNER_FOLDS, described
from herdstream.offline.activity.training import Trained
from herdstream.offline.jobs.report import Report, as_label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEARNERS = {"logistic": "Kernel logistic regression", "svm": "An RBF SVM", "forest": "A random forest"}
_OVERALL = ("mean_recall", "mean_balanced_accuracy", "accuracy", "kappa", "mcc", "mean_f1")
_MOST_CLASSES_WITH_NUMBERS = 14


def activity_report(
    summary: dict[str, Any], cases: Cases, windows: LabelledWindows, trained: Trained
) -> Report:
    report, group = Report("Activity classifier"), summary["held_out"]
    report.text(
        f"{_LEARNERS[summary['model']]} over the last {summary['window_s']} s, from "
        f"{sum(summary['windows'].values()):,} labelled windows. On {group}s that it never saw, its mean "
        f"recall is {summary['mean_recall']:.3f}, where guessing gives {1 / len(cases.classes):.3f}. "
        f"The {summary['groups']:,} {group}s were left out in {summary['folds']} folds."
    )
    for note in summary["notes"]:
        report.text(note)
    _add_scores(report, summary, cases)
    report.table(
        f"by_{group}",
        _by_group(cases, trained, group),
        f"Each held-out {group}, over the classes that it shows.",
    )
    classes = np.array(cases.classes, object)
    rows = {"animal_id": windows.animals, "time": pd.to_datetime(windows.time_us, unit="us", utc=True)}
    report.table(
        "predictions",
        pd.DataFrame(rows | {"label": windows.labels, "predicted": classes[trained.predicted]}),
        "Each scored window, with its label and its held-out class.",
        shown=False,
    )
    _add_calibration(report, summary, cases, trained)
    if trained.searches:
        _add_search(report, cases, trained, group)
    return report


def _add_scores(report: Report, summary: dict[str, Any], cases: Cases) -> None:
    report.section("Held-out scores")
    parts = {
        "all classes": summary,
        "main activity": summary["main_activity"],
        "rumination": summary["rumination"],
    }
    report.table(
        "scores",
        pd.DataFrame(
            [{"of": name} | {key: part[key] for key in _OVERALL} for name, part in parts.items() if part]
        ),
        "mean_balanced_accuracy is Eq. 2 of Eikelboom et al. (2020), the mean of (sensitivity + specificity)/2."
        + " Rumination is scored on the postures in which it occurs." * bool(summary["rumination"]),
    )
    if gps := summary["gps"]:
        report.text(
            f"GPS was read for {gps['share_of_windows']:.0%} of the windows. From acceleration alone, which "
            f"is what a collar without such fixes gets, mean recall is {gps['mean_recall_without']:.3f}."
        )
    by_class = pd.DataFrame(
        {key: summary[key] for key in ("windows", "recall", "precision", "specificity", "f1")}
    )
    report.table("classes", by_class.rename_axis("class").reset_index())
    side_in = min(3.2 + 0.4 * len(cases.classes), 12)
    draw = partial(_draw_confusion, cases.classes, np.array(summary["confusion"]))
    report.figure(
        "confusion", draw, "What each label's windows were called.", size_in=(side_in + 1.5, side_in)
    )
    confusion = pd.DataFrame(summary["confusion"], columns=[f"called {name}" for name in cases.classes])
    confusion.insert(0, "label", list(cases.classes))
    report.table("confusion", confusion, "The confusion matrix, in windows.", shown=False)


def _draw_confusion(classes: tuple[str, ...], confusion: Any, figure: "Figure") -> None:
    axes, shares = figure.subplots(), confusion / confusion.sum(axis=1, keepdims=True)
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="Share of the label's windows")
    names = [as_label(name[:30]) for name in classes]
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Called", ylabel="Label")
    for (row, column), share in np.ndenumerate(shares if len(names) <= _MOST_CLASSES_WITH_NUMBERS else []):
        text, colour = f"{share:.0%}\n{confusion[row, column]:,}", "white" if share > 0.55 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)


def _by_group(cases: Cases, trained: Trained, group: str) -> pd.DataFrame:
    rows = []
    for code, own in pd.Series(cases.groups).groupby(cases.groups).indices.items():
        confusion = confusion_matrix(
            cases.codes[own], trained.predicted[own], len(cases.classes), cases.weights[own]
        )
        rows.append(
            {
                group: _group_name(cases, int(str(code))),
                "windows": round(confusion.sum()),
                "classes": np.count_nonzero(confusion.sum(axis=1)),
                "accuracy": confusion.trace() / confusion.sum(),
                "mean_recall": mean_recall(confusion),
            }
        )
    return pd.DataFrame(rows)


def _group_name(cases: Cases, code: int) -> str:
    name = cases.group_names[code]
    return name if isinstance(name, str) else f"{np.datetime64(name, 'h')}:00Z"


def _add_calibration(report: Report, summary: dict[str, Any], cases: Cases, trained: Trained) -> None:
    report.section("Confidence")
    found = summary["calibration"]
    report.text(
        f"Confidence averages {found['mean_confidence']:.3f}, and {found['share_right']:.3f} of the windows are "
        f"right. Within tenths of its range the two are {found['expected_error']:.3f} apart on average, and "
        f"{found['expected_error_before']:.3f} before calibration. Each fold was calibrated on the others."
        + " Here every fold has the final model's settings."
        * bool(trained.searches)
    )
    tables = []
    for name, confidence in (
        ("before calibration", trained.raw_confidence),
        ("calibrated", trained.confidence),
    ):
        bins = reliability(confidence, trained.right, cases.weights)
        columns = {"from": bins.low, "to": bins.low + 1 / BINS, "windows": np.rint(bins.weight).astype(int)}
        tables.append(
            pd.DataFrame({"kind": name} | columns | {"confidence": bins.confidence, "right": bins.right})
        )
    table = pd.concat(tables, ignore_index=True)
    caption = "On the diagonal, confidence is the share that is right. A point's area shows its windows."
    report.figure("calibration", partial(_draw_calibration, table), caption, size_in=(5.5, 4.8))
    report.table("calibration", table, "The points of this plot.", shown=False)


def _draw_calibration(table: pd.DataFrame, figure: "Figure") -> None:
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for name, bins in table.groupby("kind"):
        (line,) = axes.plot(bins["confidence"], bins["right"], label=name, linewidth=1)
        sizes = 6 + 300 * bins["windows"] / bins["windows"].sum()
        axes.scatter(
            bins["confidence"], bins["right"], sizes, color=line.get_color(), alpha=0.7, clip_on=False
        )
    axes.set(xlabel="Confidence", ylabel="Share of held-out windows that are right", xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="upper left")


def _add_search(report: Report, cases: Cases, trained: Trained, group: str) -> None:
    report.section("Search")
    report.text(
        f"Each fold ran a search of its own, over {INNER_FOLDS} inner folds of the other {group}s, so the scores "
        "above include the cost of choosing. The trials below chose the final model. They learn from fewer "
        "examples, and the best of them is no estimate of accuracy."
    )
    final, *of_folds = trained.searches
    trials = pd.DataFrame(
        [
            described(each) | {"mean_recall": score, "chosen": each == final.chosen}
            for each, score in final.trials.items()
        ]
    )
    trials = trials[sorted(trials, key=("mean_recall", "chosen").__contains__)]
    report.table("search", trials, "Where components is empty, all are kept.")
    if trials["window_s"].nunique() > 1:
        caption = "Mean recall of the inner folds, by window length."
        report.figure("window_length", partial(_draw_lengths, trained), caption, size_in=(6.5, 3.8))
    choices = [
        {"left_out": ", ".join(_group_name(cases, code) for code in np.unique(cases.groups[rows])[:4])}
        | described(each.chosen)
        for (rows, _), each in zip(trained.fold_fits, of_folds, strict=True)
    ]
    report.table(
        "search_by_fold", pd.DataFrame(choices), f"What each fold chose, with its first few {group}s."
    )


def _draw_lengths(trained: Trained, figure: "Figure") -> None:
    axes = figure.subplots()
    for place, search in reversed(list(enumerate(trained.searches))):
        # Lengths are tried first, so each one's first trial has the same hyperparameters.
        own = [
            (each.span, score)
            for each, score in search.trials.items()
            if each.learner == search.chosen.learner
        ]
        spans, scores = np.array(sorted(dict(reversed(own)).items())).T
        style = {"color": "0.75", "linewidth": 1} if place else {"color": "C0", "marker": "o"}
        axes.plot(3 * spans, scores, label=["all data", "each fold", None][min(place, 2)], **style)
    axes.set(xlabel="Window length (s)", ylabel="Mean recall", xticks=3 * spans)
    axes.legend()
