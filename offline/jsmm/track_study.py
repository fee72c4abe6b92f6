"""The redistribution kernel as a study: its likelihood, its map, and the model that the stream runs."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from herdstream.models.geodesy import around_centre_m
from herdstream.models.jsmm.landscapes import OUTSIDE, CellTable, HabitatMap
from herdstream.models.jsmm.likelihood import Likelihood
from herdstream.models.jsmm.redistribution import Moves, StepLikelihood
from herdstream.models.kernel import Ints
from herdstream.models.units import SECOND_US
from herdstream.offline.jobs.report import COLOURS, Report, as_label
from herdstream.offline.jsmm.habitats import Habitats
from herdstream.offline.jsmm.stream_model import stream_model
from herdstream.offline.jsmm.study import Findings, Fit, Study
from herdstream.offline.jsmm.track_checks import add_track_checks
from herdstream.offline.jsmm.tracks import Tracked
from herdstream.records.errors import InputError
from herdstream.records.wording import some
from herdstream.streams.live.jsmm import place_steps

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CELL_VISITS = 500_000_000
MOST_STEPS_DRAWN = 3000
NAMED_COLOURS = {"forest": "#a5cfa0", "woodland": "#8fbf9f", "water": "#b5d3ee"}
HABITAT_COLOURS = ("#e4e4e4", "#f2e394", "#d9bfa4", "#d5c2e0", "#f2bfb8", "#9fc9c4")


@dataclass(frozen=True)
class _Placed:
    tracked: Tracked
    habitats: Habitats
    # Which of the tracked steps lie on the map, and those steps.
    rows: Ints
    moves: Moves

    @property
    def steps(self) -> Ints:
        return np.bincount(self.moves.species, minlength=len(self.tracked.names))

    def findings(self, fit: Fit, report: Report) -> Findings:
        tracked, habitats = self.tracked, self.habitats
        summary: dict[str, Any] = {
            "steps": len(self.rows),
            "steps_by_species": dict(zip(fit.species, self.steps, strict=True)),
        }
        if not habitats.landscape.is_uniform:
            summary |= {"baseline": habitats.names[0], "cell_width": habitats.landscape.cell_width}
        report.section("The landscape")
        report.figure("map", self._draw_map, "The steps of the species that has most.", size_in=(7, 6))
        summary |= add_track_checks(report, fit, habitats, self.moves)
        if tracked.rule is None:
            return Findings(summary)
        stream = stream_model(fit, tracked, tracked.rule, habitats, self.rows, self.moves)
        log_loss = stream.held_out["loss"].mean()
        summary |= {
            "every_s": tracked.rule.every_us / SECOND_US,
            "step_spread": stream.spreads,
            "log_loss": log_loss,
            "score": f"{len(fit.species):,} species, log loss {log_loss:.3f}",
            "first_time": pd.Timestamp(tracked.end_us.min() - tracked.rule.every_us, unit="us", tz="UTC"),
            "last_time": pd.Timestamp(tracked.end_us.max(), unit="us", tz="UTC"),
        }
        return Findings(summary, stream.follower.to_arrays(), stream.held_out)

    def _draw_map(self, figure: "Figure") -> None:
        from matplotlib.collections import LineCollection
        from matplotlib.colors import ListedColormap
        from matplotlib.patches import Patch

        axes, land, species = figure.subplots(), self.habitats.landscape, self.steps.argmax()
        own = np.flatnonzero(self.moves.species == species)[:MOST_STEPS_DRAWN]
        moves = self.moves.take(own)
        if land.is_uniform:
            positions = np.stack([self.tracked.start, self.tracked.end], axis=1)[self.rows[own]]
            lines = around_centre_m(positions.reshape(-1, 2), self.tracked.planar).reshape(-1, 2, 2)
        else:
            lines = land.centres(np.stack([moves.start, moves.end], axis=1))
        low, high = lines.min(axis=(0, 1)), lines.max(axis=(0, 1))
        margin = 0.1 * max(high - low) + 5 * land.cell_width
        low, high = low - margin, high + margin
        if isinstance(land, CellTable):
            low, high = land.xy.min(axis=0) - land.cell_width / 2, land.xy.max(axis=0) + land.cell_width / 2
        if isinstance(land, CellTable | HabitatMap):
            colours = _habitat_colours(self.habitats.names)
            points = np.stack(np.meshgrid(*np.linspace(low, high, 600).T), axis=2)
            habitat = np.ma.masked_equal(land.locate(points.reshape(-1, 2))[1].reshape(600, 600), OUTSIDE)
            extent = (low[0], high[0], low[1], high[1])
            style: dict[str, Any] = {"vmin": -0.5, "vmax": land.habitats - 0.5, "interpolation": "nearest"}
            axes.imshow(habitat, ListedColormap(colours), origin="lower", extent=extent, **style)
            keys = [
                Patch(color=colour, label=as_label(name))
                for colour, name in zip(colours, self.habitats.labels, strict=True)
            ]
            figure.legend(handles=keys, loc="outside right upper")
        track_colours = [COLOURS[each % 7] for each in (~moves.continues).cumsum()]
        axes.add_collection(
            LineCollection(list(lines), colors=track_colours, linewidths=1.4 if len(lines) < 300 else 0.5)
        )
        firsts = lines[~moves.continues, 0]
        axes.scatter(firsts[:, 0], firsts[:, 1], s=8, color="black", zorder=3)
        unit = " (m)" * (self.habitats.unit == "m")
        axes.set(
            xlim=(low[0], high[0]),
            ylim=(low[1], high[1]),
            aspect="equal",
            xlabel=f"x{unit}",
            ylabel=f"y{unit}",
        )
        axes.locator_params(nbins=6)
        axes.ticklabel_format(style="plain", useOffset=False)
        axes.set_title(as_label(self.tracked.names[species]))


def _habitat_colours(names: Sequence[str]) -> list[str]:
    spare = cycle(HABITAT_COLOURS)
    return [NAMED_COLOURS.get(name) or next(spare) for name in names]


def track_study(tracked: Tracked, habitats: Habitats, baseline: str | None) -> Study:
    _, _, reached = place_steps(habitats.landscape, habitats.plane, tracked.start, tracked.end)
    habitats = habitats.with_baseline(baseline, reached)
    land = habitats.landscape
    start, end, reached = place_steps(land, habitats.plane, tracked.start, tracked.end)
    rows = np.flatnonzero(reached != OUTSIDE)
    if not len(rows):
        raise InputError("no step starts and ends on the landscape. Are both in the same coordinates?")
    moves = Moves(tracked.species, start, end, reached, tracked.continues).take(rows)
    if isinstance(land, CellTable) and len(rows) * len(land.xy) > MOST_CELL_VISITS:
        raise InputError(
            f"{len(rows):,} steps are too many for a table of {len(land.xy):,} cells: use --habitat"
        )
    placed = _Placed(tracked, habitats, rows, moves)
    steps = StepLikelihood(habitats.kernel, moves, len(tracked.names))
    digest = hashlib.sha256(repr(habitats.kernel.cell_size).encode())
    for array in (*moves, *land.to_arrays().values()):
        digest.update(array.tobytes())
    labels = [
        f"log α ({habitats.unit})",
        *(f"affinity for {name} over {habitats.labels[0]}" for name in habitats.labels[1:]),
    ]
    return Study(
        Likelihood(tracked.names, habitats.parameters, steps, steps.start()),
        "redistribution",
        digest.hexdigest(),
        {"steps": placed.steps},
        dict(zip(habitats.parameters, labels, strict=True)),
        placed.findings,
        [*tracked.notes, *habitats.notes, *_notes(placed)],
        _legend(habitats),
        None if tracked.rule else "its tracks have no times, so it has no time step to follow fixes by",
    )


def _legend(habitats: Habitats) -> str:
    legend = f"On even ground a species' mean step is 2 exp({habitats.parameters[0]}), in {habitats.unit}."
    return legend + (
        f" A cell of another habitat is exp(beta) times as likely to be chosen as one of {habitats.labels[0]}, "
        "at the same distance."
    ) * (len(habitats.names) > 1)


def _notes(placed: _Placed) -> list[str]:
    names, moves, habitats, notes = np.array(placed.tracked.names), placed.moves, placed.habitats, []
    if lost := len(placed.tracked.species) - len(placed.rows):
        notes.append(
            f"{lost:,} of {len(placed.tracked.species):,} steps start or end off the landscape, and are left out."
        )
    if idle := names[placed.steps == 0].tolist():
        notes.append(f"These have no steps, so their parameters come from the other species: {some(idle)}.")
    stays = np.bincount(moves.species, moves.length == 0, len(names))
    if still := names[(stays > 0.8 * placed.steps) & (placed.steps >= 10)].tolist():
        notes.append(
            f"Over 80% of the steps of {some(still)} stay in their cell, which says little of their length."
        )
    if unused := np.delete(habitats.labels, moves.habitat).tolist():
        notes.append(f"No step ends in {some(unused)}, so the data bound the affinity on one side only.")
    return notes
