"""Everything that follows from a fit, as tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from herdstream.models.clusters import profiles
from herdstream.models.clusters.fitting import Clustering, Plan
from herdstream.models.clusters.model import visit_worth
from herdstream.models.clusters.profiles import Profiles, interval
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.offline.clusters.study import Study
from herdstream.offline.clusters.traits import Association

if TYPE_CHECKING:
    import xarray as xr

CRITICAL_CHANCE = 0.95
MOST_DRAWN_CELLS = 2_000_000


@dataclass(frozen=True)
class Findings:
    study: Study
    plan: Plan
    fit: Clustering
    by_period: dict[str, Profiles]
    numbers: Ints
    critical_rate: float
    associations: list[Association]

    @property
    def first(self) -> Profiles:
        return next(iter(self.by_period.values()))

    @property
    def later(self) -> dict[str, Profiles]:
        return dict(list(self.by_period.items())[1:])

    @cached_property
    def is_main(self) -> Bools:
        return self.plan.main_groups(self.fit.sizes)

    @cached_property
    def main(self) -> Ints:
        """In the order of their numbers."""
        order = np.argsort(self.numbers)
        return order[self.is_main[order]]

    @property
    def groups_interval(self) -> list[int] | None:
        """What 95% of the draws have of main groups. A variational fit has no such draws."""
        if self.fit.trace is None:
            return None
        ends = np.quantile(self.fit.trace.main_groups, [0.025, 0.975], method="inverted_cdf")
        return list(map(int, ends))

    @cached_property
    def membership(self) -> pd.DataFrame:
        counts, fit = self.study.counts, self.fit
        visits = counts.sum(axis=1)
        columns = {
            "animal_id": self.study.animals,
            "group": self.numbers[fit.group],
            "probability": fit.probability,
            "visits": visits,
            "independent_visits": visits * visit_worth(visits, fit.dispersion),
            "overlap": profiles.overlaps(counts, fit.group, self.first.rates),
        }
        return pd.DataFrame(columns)

    @cached_property
    def groups(self) -> pd.DataFrame:
        rates, by_group = self.first.rates, self.membership.groupby("group")
        columns = {
            "group": self.numbers,
            "animals": self.fit.sizes,
            "share": self.fit.sizes / len(self.fit.group),
            "main": self.is_main,
            "mean_probability": by_group["probability"].mean()[self.numbers].to_numpy(),
            "overlap": by_group["overlap"].mean()[self.numbers].to_numpy(),
            "effective_sites": 1 / (rates**2).sum(axis=1),
            "top_sites": [self._top_sites(each) for each in rates],
        }
        return pd.DataFrame(columns).sort_values("group", ignore_index=True)

    def _top_sites(self, rates: Floats) -> str:
        return ", ".join(
            f"{self.study.sites[at]} ({rates[at]:.0%})" for at in np.argsort(-rates, kind="stable")[:3]
        )

    def _by_site(self, period: str, groups: Ints, **columns: Floats) -> pd.DataFrame:
        sites = self.study.sites
        keys = {
            "period": period,
            "group": np.repeat(self.numbers[groups], len(sites)),
            "site": sites * len(groups),
        }
        return pd.DataFrame(keys | {name: values[groups].ravel() for name, values in columns.items()})

    @cached_property
    def visitation(self) -> pd.DataFrame:
        """A group that was not seen in a period has no rows for it."""
        parts, order = [], np.argsort(self.numbers)
        for period, each in self.by_period.items():
            low, high = interval(each.site_draws)
            parts.append(self._by_site(period, order[each.seen[order]], rate=each.rates, low=low, high=high))
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def changes(self) -> pd.DataFrame:
        parts = []
        for period, each in self.later.items():
            low, high = interval(each.site_draws - self.first.site_draws)
            groups = self.main[each.seen[self.main]]
            parts.append(
                self._by_site(period, groups, change=each.rates - self.first.rates, low=low, high=high)
            )
        found = pd.concat(parts, ignore_index=True)
        return found.assign(changed=(found["low"] > 0) | (found["high"] < 0))

    @cached_property
    def shifts(self) -> pd.DataFrame:
        rows = []
        for period in self.later:
            for number in self.numbers[self.main]:
                own = self.changes[(self.changes["period"] == period) & (self.changes["group"] == number)]
                changed = own["change"][own["changed"]]
                moved = [changed.clip(lower=0).sum(), -changed.clip(upper=0).sum() + 0.0]
                rows.append(
                    [period, number, bool(len(own)), *([len(changed), *moved] if len(own) else [None] * 3)]
                )
        table = pd.DataFrame(rows, columns=["period", "group", "has_data", "changed_sites", "gained", "lost"])
        return table.astype({"changed_sites": "Int64", "gained": float, "lost": float})

    @cached_property
    def invasions(self) -> pd.DataFrame:
        rows = [
            [period, self.numbers[each.group], self.numbers[each.into], each.gain, each.low, each.high]
            for period, later in self.later.items()
            for each in profiles.invasions(self.first, later, self.main)
        ]
        return pd.DataFrame(rows, columns=["period", "group", "into", "gain", "low", "high"])

    @cached_property
    def connectivity(self) -> pd.DataFrame:
        parts, sites = [], self.study.map
        # The land outside the polygons is no place to protect.
        is_place = np.isfinite(sites.centres[:, 0]) | (self.study.sightings is None) if sites else True
        for period, each in self.by_period.items():
            chance, second = profiles.connectivity(each, self.main, self.critical_rate)
            heavy = (each.rates[self.main] > self.critical_rate) & each.seen[self.main, None]
            columns = {
                "period": period,
                "site": self.study.sites,
                "critical": (chance >= CRITICAL_CHANCE) & is_place,
                "probability": chance,
                "second_highest_rate": second,
                "used_by": [", ".join(map(str, self.numbers[self.main[users]])) for users in heavy.T],
            }
            parts.append(
                pd.DataFrame(columns).sort_values(["critical", "second_highest_rate"], ascending=False)
            )
        return pd.concat(parts, ignore_index=True)

    def critical_sites(self, period: str | None = None) -> list[str]:
        table = self.connectivity
        return list(table["site"][table["critical"] & (table["period"] == (period or table["period"][0]))])

    def critical_by_one_animal(self) -> list[str]:
        """The critical sites that would not be so without the groups that have one member."""
        several = self.main[self.fit.sizes[self.main] > 1]
        chance, _ = profiles.connectivity(self.first, several, self.critical_rate)
        firm = {site for site, each in zip(self.study.sites, chance, strict=True) if each >= CRITICAL_CHANCE}
        return [site for site in self.critical_sites() if site not in firm]

    def _draw_keys(self) -> dict[str, Ints]:
        draws = len(self.fit.draws)
        chain, draw = np.divmod(np.arange(draws), draws // self.plan.chains if self.fit.trace else draws)
        return {"chain": chain + 1, "draw": draw + 1}

    def draws(self) -> pd.DataFrame:
        keys, trace = self._draw_keys(), self.fit.trace
        traced = {name: values.ravel() for name, values in trace._asdict().items()} if trace else {}
        sizes = {
            f"animals_{self.numbers[at]}": (self.fit.draws == at).sum(axis=1)
            for at in np.argsort(self.numbers)
        }
        whole = dict.fromkeys(traced.keys() & {"occupied_groups", "main_groups"}, int)
        return pd.DataFrame(keys | traced | sizes).astype(whole)

    def posterior(self) -> "xr.Dataset":
        """With very many sites not every draw has rates, and those are left out."""
        import xarray as xr

        keys, rates = self._draw_keys(), self.first.draws
        rows, of_rates = np.unique(profiles.source_draws(len(self.fit.draws), len(rates)), return_index=True)
        by_chain = [np.flatnonzero(keys["chain"][rows] == chain) for chain in np.unique(keys["chain"][rows])]
        kept = np.array([each[: min(map(len, by_chain))] for each in by_chain])
        rows, dimensions = rows[kept], ("chain", "draw")
        figures = self.draws().drop(columns=list(dimensions)).dropna(axis="columns", how="all")
        return xr.Dataset(
            {name: (dimensions, column.to_numpy()[rows]) for name, column in figures.items()}
            | {
                "membership": ((*dimensions, "animal_id"), np.append(self.numbers, 0)[self.fit.draws[rows]]),
                "rate": ((*dimensions, "group", "site"), rates[:, self.main][of_rates[kept]]),
            },
            {
                "chain": np.arange(len(kept)) + 1,
                "draw": np.arange(kept.shape[1]) + 1,
                "animal_id": list(self.study.animals),
                "group": self.numbers[self.main],
                "site": self.study.sites,
            },
        )

    def membership_draws(self) -> pd.DataFrame:
        """0 stands for a group that the reported partition lacks."""
        keys = self._draw_keys()
        names = [f"chain{chain}_draw{draw}" for chain, draw in zip(keys["chain"], keys["draw"], strict=True)]
        table = pd.DataFrame(np.append(self.numbers, 0).astype(np.int32)[self.fit.draws.T], columns=names)
        table.insert(0, "animal_id", self.study.animals)
        return table

    def rate_draws(self) -> pd.DataFrame:
        """Of the main groups in the first period, thinned if there are very many sites."""
        draws, sites = self.first.draws, self.study.sites
        kept = np.arange(0, len(draws), len(draws) * len(self.main) * len(sites) // MOST_DRAWN_CELLS + 1)
        rows = np.repeat(kept, len(self.main))
        source = profiles.source_draws(len(self.fit.draws), len(draws))[rows]
        keys = {"sample": rows + 1} | {name: values[source] for name, values in self._draw_keys().items()}
        rates = pd.DataFrame(
            draws[kept][:, self.main].reshape(len(rows), -1), columns=[f"rate_{each}" for each in sites]
        )
        return pd.concat(
            [pd.DataFrame(keys | {"group": np.tile(self.numbers[self.main], len(kept))}), rates], axis=1
        )
