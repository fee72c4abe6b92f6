"""A table of counts, laid out so that a likelihood is worked out once for all the cells that are alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from herdstream.models.clusters.sums import Ints32
from herdstream.models.kernel import Floats, Ints

# A scipy.sparse.csr_array of whole numbers, as [animal, site].
Counts = Any
MOST_COUNT = 10**9
_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Visits:
    """Animals whose totals are within a factor of two form a band. A kind of cell is a band, a site and a count."""

    counts: Counts
    offsets: Ints
    totals: Ints
    band: Ints
    band_total: Floats
    # Of each cell that is not zero.
    kind: Ints32
    kind_band: Ints
    kind_site: Ints
    kind_count: Floats

    @classmethod
    def of(cls, table: Any) -> Self:
        """Every animal must have been seen."""
        counts = sparse.csr_array(table, dtype=np.int32)
        counts.eliminate_zeros()
        counts.indices, counts.indptr = (
            each.astype(np.int32, copy=False) for each in (counts.indices, counts.indptr)
        )
        offsets, sites = counts.indptr.astype(np.int64), counts.shape[1]
        totals = np.asarray(counts @ np.ones(sites), np.int64)
        band = np.unique(np.round(np.log2(totals / np.median(totals))), return_inverse=True)[1]
        band_total = np.exp(np.bincount(band, np.log(totals)) / np.bincount(band))
        cell_band = np.repeat(band.astype(np.int8), np.diff(offsets))
        kind, known = np.empty(counts.nnz, np.int32), np.empty(0, np.int64)
        for first in range(0, counts.nnz, _CELLS_AT_ONCE):
            part = slice(first, first + _CELLS_AT_ONCE)
            keys = (cell_band[part].astype(np.int64) * sites + counts.indices[part]) << 31 | counts.data[part]
            codes, distinct = pd.factorize(np.concatenate([known, keys]))
            kind[part], known = codes[len(known) :], np.asarray(distinct)
        kind_band, kind_site = np.divmod(known >> 31, sites)
        kind_count = (known & (1 << 31) - 1).astype(float)
        return cls(counts, offsets, totals, band, band_total, kind, kind_band, kind_site, kind_count)

    def __len__(self) -> int:
        return len(self.totals)

    @property
    def sites(self) -> int:
        return int(self.counts.shape[1])

    def take(self, animals: Ints) -> "Visits":
        return Visits.of(self.counts[animals])

    @cached_property
    def distinct_totals(self) -> tuple[Ints, Ints, Ints]:
        """Each total, its band, and how many animals have it."""
        totals, first, animals = np.unique(self.totals, return_index=True, return_counts=True)
        return totals, self.band[first], animals

    def root_shares(self) -> Counts:
        """Distances between these rows are Hellinger's."""
        roots = self.counts.astype(float)
        roots.data = np.sqrt(roots.data / np.repeat(self.totals, np.diff(self.offsets)))
        return roots
