"""The figures of a fit to captures."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from herdstream.models.diffusion.mesh import Mesh
from herdstream.models.diffusion.trapping import Legs
from herdstream.models.kernel import Floats
from herdstream.offline.jobs.report import COLOURS, as_label
from herdstream.offline.jsmm.captures.landscape import Landscape

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

HABITAT_COLOURS = ("#7FBF8F", "#F2F2F2")
BINS = 12


def study_area(figure: "Figure", landscape: Landscape, found: Legs) -> None:
    """The paper's figure 2 A."""
    from matplotlib.collections import LineCollection
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.patches import Patch

    mesh = landscape.mesh
    nodes_km, traps_km = ((each - mesh.traps_m.mean(axis=0)) / 1000 for each in (mesh.nodes_m, mesh.traps_m))
    colours = LinearSegmentedColormap.from_list("habitat", HABITAT_COLOURS)
    shares = mesh.shares[1] if mesh.has_two_habitats else np.ones(len(mesh.triangles))
    whole, near = figure.subplots(1, 2)
    whole.triplot(*nodes_km.T, mesh.triangles, color="0.4", linewidth=0.15)
    for axes in (whole, near):
        axes.tripcolor(*nodes_km.T, mesh.triangles, facecolors=shares, cmap=colours, clim=(0, 1))
        axes.set(xlabel="km east", ylabel="km north", aspect="equal")
    ends = np.sort(np.column_stack([found.trap, found.next_trap])[found.trap != found.next_trap])
    pairs, counts = np.unique(ends, axis=0, return_counts=True)
    widths = 3 * np.sqrt(counts / max(counts.max(initial=0), 25))
    moves = LineCollection(
        list(traps_km[pairs]), linewidths=widths, color=COLOURS[0], alpha=0.6, label="moves"
    )
    near.add_collection(moves)
    traps = near.scatter(*traps_km.T, s=12, color=COLOURS[1], zorder=3, label="traps")
    middle = (traps_km.min(axis=0) + traps_km.max(axis=0)) / 2
    reach_km = 0.6 * np.ptp(traps_km, axis=0).max() + np.sqrt(mesh.catchments_m2.max()) / 1000
    near.set(xlim=middle[0] + [-reach_km, reach_km], ylim=middle[1] + [-reach_km, reach_km])
    keys = [
        Patch(facecolor=colour, edgecolor="0.55", label=as_label(name))
        for name, colour in zip(landscape.habitats, HABITAT_COLOURS, strict=True)
    ]
    figure.legend(handles=[*keys * mesh.has_two_habitats, traps, moves], loc="outside lower center", ncols=4)


def recaptures(figure: "Figure", mesh: Mesh, found: Legs, replicates: Sequence[Legs], species: int) -> None:
    by_distance, by_delay, by_species = figure.subplots(1, 3)
    everything = [found, *replicates]
    distances_m = [mesh.distances_m(each.trap, each.next_trap) for each in everything]
    _counts(by_distance, distances_m, np.linspace(0, 1.001 * max(distances_m[0].max(), 1), BINS + 1))
    by_distance.set(xlabel="distance (m)", ylabel="recaptures")
    longest = found.delay_days.max()
    width = -(-longest // (2 * BINS))
    _counts(
        by_delay,
        [each.delay_days.astype(float) for each in everything],
        np.arange(0.5, longest + width, width),
    )
    by_delay.set(xlabel="delay (days)")
    observed, *simulated = (np.bincount(each.species, minlength=species) for each in everything)
    low, high = np.quantile(simulated, [0.025, 0.975], axis=0)
    by_species.vlines(observed, low, high, color="0.75")
    by_species.scatter(observed, np.mean(simulated, axis=0), s=8, color="0.4", zorder=3)
    by_species.plot([0, high.max()], [0, high.max()], color=COLOURS[0], linewidth=0.8)
    by_species.set(xlabel="recaptures of a species", ylabel="simulated", xscale="symlog")
    for axes in (by_distance, by_delay, by_species):
        axes.set_yscale("symlog", linthresh=2)
        axes.set_ylim(bottom=-0.2)
        axes.yaxis.set_major_formatter("{x:,.0f}")
    by_species.xaxis.set_major_formatter("{x:,.0f}")


def _counts(axes: "Axes", values: Sequence[Floats], edges: Floats) -> None:
    observed, *simulated = (np.histogram(each, edges)[0] for each in values)
    low, high = np.quantile(simulated, [0.025, 0.975], axis=0)
    axes.stairs(high, edges, baseline=low, fill=True, color="0.8")
    axes.scatter((edges[:-1] + edges[1:]) / 2, observed, s=12, color=COLOURS[0], zorder=3)
