"""The report's maps: a panel for each group."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import shapely

from herdstream.models.kernel import Floats, Ints
from herdstream.offline.clusters.figures import root_scale, shown_groups, title_of
from herdstream.offline.clusters.findings import Findings
from herdstream.offline.jobs.report import COLOURS, as_label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WIDTH_IN, PANELS_WIDTH_IN, TALLEST_PANEL_IN = 9.0, 7.2, 4.0
# A grid's frame may leave out this share of a group's visits on each side, or a stray fix would set the scale.
STRAY_SHARE = 0.04
MOST_NAMED = 25


class Frame(NamedTuple):
    """What all of a report's maps show, and how their panels lie."""

    corner_m: Floats
    size_m: Floats
    rows: int
    columns: int
    is_cropped: bool

    @classmethod
    def of(cls, findings: Findings) -> Self:
        sites, groups = findings.study.map, shown_groups(findings)
        assert sites is not None
        bounds = shapely.total_bounds(sites.shapes).reshape(2, 2)
        low, high = bounds
        if sites.cell_m:
            used = [
                each for period in findings.by_period.values() for each in period.counts[groups] if each.any()
            ]
            tails = [STRAY_SHARE, 1 - STRAY_SHARE]
            cores = np.vstack(
                [np.quantile(sites.centres, tails, 0, weights=each, method="inverted_cdf") for each in used]
            )
            margin_m = 0.4 * np.ptp(cores, axis=0).max() + 2.5 * sites.cell_m
            low, high = (
                np.maximum(low, cores.min(axis=0) - margin_m),
                np.minimum(high, cores.max(axis=0) + margin_m),
            )
        width, height = high - low
        columns = min(
            len(groups), 1 if width > 3 * height else 2 if len(groups) == 4 or width > 1.5 * height else 3
        )
        return cls(
            low, high - low, -(-len(groups) // columns), columns, not np.array_equal([low, high], bounds)
        )

    @property
    def size_in(self) -> tuple[float, float]:
        panel_in = min(PANELS_WIDTH_IN / self.columns * self.size_m[1] / self.size_m[0], TALLEST_PANEL_IN)
        return WIDTH_IN, max(0.6 + self.rows * (panel_in + 0.35), 2.6)


def draw_map(figure: "Figure", findings: Findings, frame: Frame, period: str) -> None:
    from matplotlib.collections import PathCollection

    sites, profiles, groups = findings.study.map, findings.by_period[period], shown_groups(findings)
    assert sites is not None
    places: Ints = np.flatnonzero(~shapely.is_missing(sites.shapes))
    places = places[np.argsort(-sites.areas_m2[places], kind="stable")]
    unit, unit_m = ("km", 1000) if frame.size_m.max() > 3000 else ("m", 1)
    outlines = list(
        map(_path, shapely.transform(sites.shapes[places], lambda xy: (xy - frame.corner_m) / unit_m))
    )
    marks, (width, height) = (sites.centres - frame.corner_m) / unit_m, frame.size_m / unit_m
    critical = np.isin(sites.names, findings.critical_sites(period))
    shares = np.ma.masked_array(100 * profiles.rates, profiles.counts == 0)[:, places]
    scale = root_scale(
        100 * max(each.rates[np.ix_(groups, places)].max() for each in findings.by_period.values())
    )
    figure.set_layout_engine("compressed" if frame.columns == 1 else "constrained")
    panels = figure.subplots(frame.rows, frame.columns, sharex=True, sharey=True, squeeze=False).ravel()
    for place, (axes, group) in enumerate(zip(panels, groups, strict=False)):
        cells = PathCollection(outlines, array=shares[group], cmap="YlGnBu", norm=scale, ec="#ccc", lw=0.3)
        axes.add_collection(cells)
        axes.scatter(
            *marks[critical].T, s=16, marker="D", color=COLOURS[1], edgecolors="white", linewidths=0.5
        )
        for site in places if sites.cell_m is None and len(places) <= MOST_NAMED else ():
            name, box = as_label(sites.names[site][:16]), {"fc": "#fffc", "ec": "none", "pad": 0.6}
            axes.annotate(
                name, marks[site], (0, 5), textcoords="offset points", ha="center", size=6, bbox=box
            )
        axes.set(xlim=(0, width), ylim=(0, height), aspect="equal")
        axes.set_xlabel(f"East ({unit})" * (place >= len(groups) - frame.columns))
        axes.set_ylabel(f"North ({unit})" * (place % frame.columns == 0))
        axes.set_title(
            title_of(findings, group).replace("\n", ", ") + ": no data" * (not profiles.seen[group]), size=9
        )
    for axes in panels[len(groups) :]:
        axes.set_visible(False)
    figure.colorbar(cells, ax=panels.tolist(), label="Share of the group's visits (%)", aspect=25)


def _path(shape: Any) -> Any:
    from matplotlib.path import Path

    # Holes are drawn as holes only if they wind the other way.
    rings = shapely.get_rings(shapely.get_parts(shapely.normalize(shape)))
    return Path.make_compound_path(*(Path(shapely.get_coordinates(ring), closed=True) for ring in rings))
