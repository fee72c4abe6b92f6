"""How much of their history species share, from a Newick tree, a correlation matrix or taxonomy columns."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from herdstream.models.kernel import Floats
from herdstream.records.errors import InputError
from herdstream.records.extras import needs_extra
from herdstream.records.reading.columns import plain
from herdstream.records.reading.unpacking import naming_failures
from herdstream.records.sheets.side_tables import Table, column_named, read_side_table, side_numbers
from herdstream.records.sheets.species_names import SPECIES_COLUMNS, NameIndex, name_key, species_of

RANKS = (
    *("kingdom", "phylum", "class", "subclass", "superorder", "order", "suborder", "infraorder"),
    *("superfamily", "family", "subfamily", "tribe", "genus"),
)
MOST_TREE_BYTES = 50 * 2**20
# What rounding to two decimals can do to an entry.
ROUNDING = 0.006


@dataclass(frozen=True)
class Phylogeny:
    index: NameIndex
    # From rows of the index to their correlation matrix. A tree may hold thousands of other species.
    correlation: Callable[[Sequence[int]], Floats]
    described: str


def read_phylogeny(source: Table) -> Phylogeny:
    if not isinstance(source, pd.DataFrame):
        path = Path(source)
        with naming_failures(str(source)), path.open("rb") as file:
            content = file.read(MOST_TREE_BYTES + 1)
        is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
        text = content.decode("utf-16" if is_wide else "utf-8-sig", "replace").strip()
        if text.startswith(("(", "[")) or text[:6].upper() == "#NEXUS":
            if len(content) > MOST_TREE_BYTES:
                raise InputError(
                    f"{source} is over {MOST_TREE_BYTES // 2**20} MB, the limit: save one tree of it"
                )
            return _of_tree(text, path.name)
    table = read_side_table(with_row_names(source), (*SPECIES_COLUMNS, *RANKS))
    return of_taxonomy(table) or _of_matrix(table)


def with_row_names(source: Table) -> Table:
    """A data frame may name its species in its index."""
    if isinstance(source, pd.DataFrame) and pd.api.types.is_string_dtype(source.index):
        return source.reset_index(drop=any(plain(str(each)) in SPECIES_COLUMNS for each in source.columns))
    return source


def _of_lineages(index: NameIndex, lineage: Callable[[int], dict[Any, float]], described: str) -> Phylogeny:
    """`lineage` gives the length of each branch from the root to a tip."""

    def correlation(rows: Sequence[int]) -> Floats:
        lineages = [lineage(row) for row in rows]
        columns = {
            branch: column for column, branch in enumerate({key: 0 for each in lineages for key in each})
        }
        roots = np.zeros((len(rows), len(columns)))
        for row, own, each in zip(rows, roots, lineages, strict=True):
            if not (depth := sum(each.values())) > 0:
                raise InputError(f"{index.source}: the branches to {index.names[row]} have no length")
            own[[columns[branch] for branch in each]] = np.sqrt(np.array(list(each.values())) / depth)
        return roots @ roots.T

    return Phylogeny(index, correlation, described)


def _of_tree(text: str, name: str) -> Phylogeny:
    with needs_extra("bayes"):
        import dendropy

    is_nexus = text[0] == "#"
    # The parser recurses, and real trees can be a few thousand nodes deep.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 10_000))
    try:
        trees = dendropy.TreeList.get(
            data=text if is_nexus else _mended(text), schema="nexus" if is_nexus else "newick"
        )
    except (dendropy.utility.error.DataParseError, ValueError, RecursionError) as error:
        raise InputError(f"{name} cannot be read as a tree: {str(error).splitlines()[0][:200]}") from None
    if not trees:
        raise InputError(f"{name} holds no tree")
    each = [_of_one_tree(tree, name) for tree in trees]
    if len(each) == 1:
        return each[0]
    first = each[0].index

    def mean_correlation(rows: Sequence[int]) -> Floats:
        names = [first.names[row] for row in rows]
        return np.asarray(sum(tree.correlation(tree.index.find_all(names)[0]) / len(each) for tree in each))

    return Phylogeny(first, mean_correlation, f"the mean of {len(each):,} trees")


def _mended(newick: str) -> str:
    """People leave spaces in names and the last semicolon off, which the format does not allow."""

    def joined(found: re.Match[str]) -> str:
        return found[0] if found[0][0] in "'[" else "_"

    return re.sub(r"'[^']*'|\[[^\]]*\]|(?<=[\w.]) +(?=\w)", joined, newick).removesuffix(";") + ";"


def _of_one_tree(tree: Any, name: str) -> Phylogeny:
    tips = [tip for tip in tree.leaf_node_iter() if tip.taxon]
    lengths = [node.edge_length for node in tree.preorder_node_iter() if node.parent_node]
    known = [length for length in lengths if length is not None]
    if not all(0 <= length < np.inf for length in known):
        raise InputError(f"{name} has a branch whose length is negative, or no number")
    if known and len(known) < len(lengths):
        raise InputError(f"{name}: {len(lengths) - len(known)} of its {len(lengths)} branches have no length")

    def lineage(row: int) -> dict[Any, float]:
        nodes = [node for node in tips[row].ancestor_iter(inclusive=True) if node.parent_node]
        return {id(node): node.edge_length if known else 1.0 for node in nodes}

    index = NameIndex([tip.taxon.label for tip in tips], name)
    return _of_lineages(index, lineage, "a tree" if known else "a tree whose branches count alike")


def rank_columns(table: pd.DataFrame) -> list[str]:
    """Those that hold names of taxa, highest first."""
    columns = {plain(column): column for column in table.columns}
    named = [columns[rank] for rank in RANKS if rank in columns]
    return [column for column in named if table[column].dropna().str.contains("[A-Za-z]").any()]


def of_taxonomy(table: pd.DataFrame) -> Phylogeny | None:
    """Every rank is a branch of the same length, and so is the species."""
    if not (ranks := rank_columns(table)):
        return None
    _, names = species_of(table)

    def lineage(row: int) -> dict[Any, float]:
        # An empty rank takes the name below it, so that a genus with no subfamily is one of its own.
        taxa = [name_key(each) for each in table[ranks].iloc[row].bfill().fillna(names[row])]
        return dict.fromkeys([*(tuple(taxa[: depth + 1]) for depth in range(len(taxa))), row], 1.0)

    return _of_lineages(NameIndex(names, table.attrs["name"]), lineage, f"the taxonomy ({', '.join(ranks)})")


def _of_matrix(table: pd.DataFrame) -> Phylogeny:
    name = table.attrs["name"]
    names = columns = [column for column in table.columns if table[column].notna().any()]
    is_matrix = len(columns) == len(table)
    if len(columns) > len(table) or column_named(table, SPECIES_COLUMNS):
        label, names = species_of(table)
        heads = NameIndex([column for column in columns if column != label], f"the header of {name}")
        if is_matrix := any(heads.find(each) is not None for each in names):
            columns = [heads.names[row] for row in heads.find_all(names)[0]]
    if not is_matrix:
        raise InputError(
            f"{name} is not a Newick tree, has no taxonomy columns such as family and genus, and is not a square "
            "matrix with the same species along its top and its side"
        )

    def correlation(rows: Sequence[int]) -> Floats:
        matrix = np.column_stack([side_numbers(table, columns[row])[list(rows)] for row in rows])
        return _as_correlation(matrix, [names[row] for row in rows], name)

    return Phylogeny(NameIndex(names, name), correlation, "a correlation matrix")


def _as_correlation(matrix: Floats, names: list[str], source: str) -> Floats:
    """A covariance matrix, as ape's vcv gives, is scaled, and one half may be empty."""
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    for row, column in np.argwhere(~np.isfinite(matrix)):
        raise InputError(f"{source} has no value for {names[row]} and {names[column]}")
    for row in np.flatnonzero(np.diag(matrix) <= 0):
        raise InputError(
            f"{source}: {names[row]} has {matrix[row, row]:g} with itself. Distances will not do"
        )
    matrix = matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
    for row, column in np.argwhere(np.abs(matrix - matrix.T) > 2 * ROUNDING):
        raise InputError(f"{source} is not symmetric: see {names[row]} and {names[column]}")
    matrix = (matrix + matrix.T) / 2
    least = min(np.linalg.eigvalsh(matrix)[0], 0)
    if least < -2 * ROUNDING * np.sqrt(len(matrix)):
        raise InputError(f"{source} is not a correlation matrix: it has the negative eigenvalue {least:.2g}")
    return np.asarray((matrix - least * np.eye(len(matrix))) / (1 - least))
