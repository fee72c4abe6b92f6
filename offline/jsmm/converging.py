"""Running the chains until they agree, and taking a run up again after a stop."""

import hashlib
import logging
import time
import warnings
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from herdstream.models.jsmm.hierarchy import Hierarchy
from herdstream.models.jsmm.likelihood import Unusable
from herdstream.models.jsmm.posterior import Posterior
from herdstream.models.jsmm.sampler import BLOCK_SWEEPS, Run
from herdstream.models.kernel import Floats
from herdstream.offline.jsmm.settings import Settings
from herdstream.offline.jsmm.study import Study
from herdstream.records.errors import InputError
from herdstream.records.extras import needs_extra
from herdstream.records.storage.checkpoint import dump_state, load_state
from herdstream.records.storage.files import write_whole
from herdstream.streams.progress import OnProgress

log = logging.getLogger(__name__)

FIRST_CHECK_SWEEPS, GROWTH = 600, 1.35
SAVE_EVERY_S = 15.0
ABANDONED_AFTER_S = 30 * 86_400


class Diagnostics(NamedTuple):
    """For each column of `Posterior.flat`. NaN for one that never varies, as ρ without a phylogeny."""

    rhat: Floats
    ess_bulk: Floats
    ess_tail: Floats

    def passes(self, settings: Settings) -> bool:
        return bool(np.nanmax(self.rhat) < settings.max_rhat and np.nanmin(self.ess_bulk) >= settings.min_ess)


@dataclass(frozen=True)
class Sampled:
    posterior: Posterior
    diagnostics: Diagnostics
    sweeps: int
    converged: bool


def _arviz() -> Any:
    with needs_extra("bayes"), warnings.catch_warnings():
        # It announces its next major version on import.
        warnings.simplefilter("ignore", FutureWarning)
        logging.getLogger("arviz").setLevel(logging.WARNING)
        import arviz
    # It would compile its variances anew in every process, which takes longer than they do.
    arviz.Numba.disable_numba()
    return arviz


def diagnose(posterior: Posterior, settings: Settings, *, in_full: bool) -> Diagnostics | None:
    """Unless `in_full`, it gives up at the first column that fails. Σ comes first, as it mixes worst."""
    arviz, flat = _arviz(), posterior.flat()
    found = np.full((3, flat.shape[2]), np.nan)
    for column in reversed(np.flatnonzero(np.ptp(flat, axis=(0, 1)) > 0)):
        draws = np.ascontiguousarray(flat[:, :, column])
        with np.errstate(all="ignore"):
            found[:2, column] = arviz.rhat(draws), arviz.ess(draws)
            if not in_full and not (
                found[0, column] < settings.max_rhat and found[1, column] >= settings.min_ess
            ):
                return None
            found[2, column] = arviz.ess(draws, method="tail")
    return Diagnostics(*found)


class Saved:
    """A file that holds a run for as long as it is unfinished."""

    def __init__(self, folder: Path, study: Study, hierarchy: Hierarchy, settings: Settings) -> None:
        likelihood = study.likelihood
        fit = (version("herdstream"), study.fingerprint, likelihood.species, likelihood.parameters)
        # A run under other thresholds may have passed the check at which this one would stop.
        sampling = settings.chains, settings.seed, settings.max_rhat, float(settings.min_ess)
        digest = hashlib.sha256(repr((fit, likelihood.shared, sampling)).encode())
        for array in (hierarchy.traits, hierarchy.correlation, likelihood.start):
            digest.update(b"" if array is None else np.asarray(array, float).tobytes())
        self._path, self._likelihood = folder / f"jsmm-{digest.hexdigest()[:24]}.run", likelihood
        for path in folder.glob("jsmm-*.run"):
            if path != self._path and path.stat().st_mtime < time.time() - ABANDONED_AFTER_S:
                path.unlink(missing_ok=True)

    def load(self) -> Run | None:
        try:
            run = load_state(self._path.read_bytes(), Run)
        except (FileNotFoundError, msgspec.DecodeError, ValueError):
            return None
        # A user's own likelihood can change under the same name.
        is_same = all(
            np.allclose(self._likelihood.at(chain.theta, chain.shared), chain.values, rtol=1e-9)
            for chain in run.chains
        )
        return run if is_same else None

    def save(self, run: Run) -> None:
        write_whole(self._path, dump_state(run), replace=True)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def run_to_convergence(
    study: Study, hierarchy: Hierarchy, settings: Settings, saved: Saved, on_progress: OnProgress
) -> Sampled:
    """Checks fall at set numbers of sweeps, so neither the machine nor a stop changes the result."""
    _arviz()
    limit = settings.max_sweeps // BLOCK_SWEEPS * BLOCK_SWEEPS
    if (run := saved.load()) and run.sweeps <= limit:
        log.info("Going on from sweep %s of an earlier run.", f"{run.sweeps:,}")
    else:
        try:
            run = Run.start(study.likelihood, hierarchy, settings.chains, settings.seed)
        except Unusable as error:
            raise InputError(str(error)) from None
    due, saved_at = FIRST_CHECK_SWEEPS, time.monotonic()
    while True:
        until = min(due, limit)
        due = round(due * GROWTH / BLOCK_SWEEPS) * BLOCK_SWEEPS
        if until < run.sweeps:
            continue
        for sweeps in run.advance(study.likelihood, hierarchy, until):
            if time.monotonic() > saved_at + SAVE_EVERY_S:
                saved.save(run)
                saved_at = time.monotonic()
            on_progress("Sampling until the chains agree", sweeps / until)
        posterior = run.posterior()
        if diagnostics := diagnose(posterior, settings, in_full=until == limit):
            saved.save(run)
            return Sampled(posterior, diagnostics, run.sweeps, diagnostics.passes(settings))
