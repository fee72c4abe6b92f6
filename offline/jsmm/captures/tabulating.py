"""The table of a study's likelihood. It is kept for a fit with other traits, or one that was stopped."""

import hashlib
import io
import logging
import math
import zipfile
from dataclasses import astuple
from importlib.metadata import version
from pathlib import Path

import numpy as np

from herdstream.models.diffusion.lattice import Lattice
from herdstream.models.diffusion.likelihood import Diffusion
from herdstream.models.diffusion.table import Table, Values
from herdstream.models.diffusion.trapping import Legs
from herdstream.records.errors import InputError
from herdstream.records.storage.files import write_whole
from herdstream.streams.progress import OnProgress

log = logging.getLogger(__name__)

TABLES_KEPT = 3
MOST_TABLE_GB = 4


def fingerprint(model: Diffusion, legs: Legs, lattice: Lattice) -> str:
    mesh, digest = model.mesh, hashlib.sha256(f"{version('herdstream')} {type(model).__name__}".encode())
    traps = [part for each in mesh.trap_areas_m2 for part in (each.indptr, each.indices, each.data)]
    for array in (
        mesh.nodes_m,
        mesh.triangles,
        mesh.shares,
        *traps,
        model.effort,
        *legs,
        *astuple(lattice),
    ):
        digest.update(np.asarray(array, float).tobytes())
    return digest.hexdigest()[:24]


def tabulate(model: Diffusion, legs: Legs, lattice: Lattice, folder: Path, on_progress: OnProgress) -> Table:
    if (size_gb := 4e-9 * sum(map(math.prod, Values.shapes(model, legs, lattice)))) > MOST_TABLE_GB:
        raise InputError(
            f"the table of the likelihood would take {size_gb:.1f} GB, and the limit is {MOST_TABLE_GB}. "
            "Lower --table-detail, or fit fewer species"
        )
    path = folder / f"diffusion-{fingerprint(model, legs, lattice)}.npz"
    try:
        with np.load(path) as stored:
            values = Values(*(stored[name] for name in Values._fields))
        path.touch()
        log.info("Using the table of the likelihood from an earlier fit.")
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
        values = Values.solve(
            model, legs, lattice, lambda share: on_progress("Tabulating the likelihood", share)
        )
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **values._asdict())
        write_whole(path, packed.getbuffer(), replace=True)
        for old in sorted(folder.glob("diffusion-*.npz"), key=lambda each: -each.stat().st_mtime)[
            TABLES_KEPT:
        ]:
            old.unlink(missing_ok=True)
    return Table(model, legs, lattice, values)
