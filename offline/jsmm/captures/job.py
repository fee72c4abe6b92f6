"""From captures, effort and a landscape to a joint fit."""

from functools import partial

import numpy as np

from herdstream.models.jsmm.likelihood import Likelihood
from herdstream.models.kernel import Floats
from herdstream.offline.jobs.finish import Result
from herdstream.offline.jobs.inputs import Provenance, Source
from herdstream.offline.jsmm.assemblage import assemble
from herdstream.offline.jsmm.captures.settings import CaptureSettings
from herdstream.offline.jsmm.fitting import RUNS_FOLDER, fit_study
from herdstream.offline.jsmm.study import Delivery, Study
from herdstream.records.extras import needs_extra
from herdstream.records.reading.options import ReadOptions
from herdstream.records.sheets.side_tables import Table
from herdstream.records.storage.store import Store

with needs_extra("bayes"):
    from herdstream.models.diffusion.lattice import Lattice, rough_theta
    from herdstream.models.diffusion.likelihood import SCHEMES
    from herdstream.offline.jsmm.captures.findings import add_findings
    from herdstream.offline.jsmm.captures.histories import read_histories
    from herdstream.offline.jsmm.captures.landscape import read_landscape
    from herdstream.offline.jsmm.captures.tabulating import fingerprint, tabulate

MORTALITY, DIFFUSION, CAPTURE = "log_mortality_per_day", "log_D_m2_per_day", "logit_q"
NOTABLE_ADDED_FLOW = 0.05
NO_STREAM = "a model of captures has no fixes to follow, so the stream cannot use it"


def fit_captures(
    captures: Table, settings: CaptureSettings, options: ReadOptions, delivery: Delivery
) -> Result:
    delivery.check(NO_STREAM)
    on_progress = delivery.on_progress
    landscape = read_landscape(settings, options.crs)
    names, legs, effort = read_histories(captures, settings.effort, landscape, options)
    # A fault in the traits is better found before the table is made.
    assemble(names, settings)
    mesh, (first, second) = landscape.mesh, landscape.habitats
    model = SCHEMES[settings.scheme or "accurate"](mesh, effort)
    notes = list(landscape.notes)
    if settings.scheme != "paper" and mesh.added_flow > NOTABLE_ADDED_FLOW:
        notes.append(
            f"The mesh has so many obtuse triangles that diffusion on it is {mesh.added_flow:.0%} too fast, and "
            "D comes out too low. Use a Delaunay mesh, or have one built with --traps."
        )
    lattice = Lattice.of(model, legs, settings.table_detail or 1.0)
    table = tabulate(model, legs, lattice, Store(delivery.data).root / RUNS_FOLDER, on_progress)

    labels = {f"log_k_{second}": f"log preference for {second} over {first}"} if mesh.has_two_habitats else {}
    labels |= {
        MORTALITY: "log mortality (a day)",
        DIFFUSION: "log diffusion (m² a day)",
        CAPTURE: "logit capture probability",
    }
    # The paper's scheme can find a long flight impossible, until diffusion is fast enough.
    start = np.tile(rough_theta(model, legs), (len(names), 1))
    for _ in range(20):
        start[:, 2] += 0.5 * ~np.isfinite(table.log_likelihood(start))

    def log_likelihood(theta: Floats) -> Floats:
        return table.log_likelihood(mesh.with_preference(theta))

    # Few recaptures can mean slow and seldom caught, or fast and always caught, with little in between.
    leaps = [[name for name in labels if name != MORTALITY], [DIFFUSION, CAPTURE], [CAPTURE]]
    recaptures = np.bincount(legs.species[legs.recaptured], minlength=len(names))
    study = Study(
        Likelihood(names, list(labels), log_likelihood, start[:, -len(labels) :], leaps=leaps),
        "diffusion",
        fingerprint(model, legs, lattice),
        {"marked": np.bincount(legs.species) - recaptures, "recaptures": recaptures},
        labels,
        partial(add_findings, table=table, landscape=landscape, on_progress=on_progress),
        notes,
        "D is diffusion: on open ground the mean squared displacement is 4 D a day. q is the chance that an open "
        "trap catches an animal in its catchment."
        + f" k is the density in {second} over that in {first}, at their edge."
        * mesh.has_two_habitats,
        NO_STREAM,
    )
    reading = {name: value for name in ("crs", "time_format", "species") if (value := getattr(options, name))}
    sources = [Source.of(captures), Source.of(settings.effort), *landscape.sources]
    provenance = Provenance(sources, reading, settings.seed, False)
    return fit_study(study, settings, provenance, delivery)
