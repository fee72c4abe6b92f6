"""Kernels."""

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

import herdstream
from benchmarks.accuracy.alerts import resolver_of
from benchmarks.harness import cpu_s, note, row, sized, table
from benchmarks.numpy_svm import numpy_batch, numpy_features
from herdstream.models.acceleration.features import write_paper_features
from herdstream.models.activity.examples import spread, varied, whitening, window_shares
from herdstream.models.activity.fitting import DEFAULTS, fit_classifier
from herdstream.models.activity.inputs import MOTION, log_amplitudes, window_inputs
from herdstream.models.activity_features import Context, window_features
from herdstream.models.clusters.sampler import Chain
from herdstream.models.clusters.search import search
from herdstream.models.clusters.visits import Visits
from herdstream.models.correlation.partition import partition_optimally
from herdstream.models.correlation.rolling import RollingCorrelation
from herdstream.models.forest import Forest
from herdstream.models.positions.group_measures import group_measures, headings
from herdstream.models.positions.neighbour_features import neighbour_features
from herdstream.models.positions.path_features import path_features
from herdstream.models.rbf import Svm
from herdstream.models.steps.clogit import fit_clogit
from herdstream.models.steps.likelihood import Strata
from herdstream.models.units import DAY_US, END_US, SECOND_US
from herdstream.offline.clusters.settings import ClusterSettings
from herdstream.offline.problems import Simulation, Trial
from herdstream.records import arrays
from herdstream.records.observations import TIME
from herdstream.records.storage.checkpoint import dump_state
from herdstream.streams.alerts.watch import Watch
from herdstream.streams.engine.activity_model import LABEL_FREE
from herdstream.streams.engine.herd import HerdEngine
from support import SHARED_DATA
from support.correlated_herd import Herd
from support.held_out_cows import labelled_windows
from support.regimes import SCENARIO_1, Regime, as_fixes, simulate_regimes, terms_of
from support.space_use import draw_counts


def each_us(count, work, *arguments, at_least=1000):
    """Microseconds of CPU for each of the `count` things that a call works on."""
    return cpu_s(work, *arguments, calls=max(1, sized(at_least, smoke=1) // count)) / count * 1e6


def kernel_features(windows):
    out = np.empty((len(windows), 210), np.float32)
    write_paper_features(windows, out)
    return out


def acceleration(folder):
    """Microseconds of CPU a window of random samples. NumPy gets whichever size of batch suits it best."""
    rng, counts = np.random.default_rng(0), sized((1, 30, 100, 10_000), smoke=(1, 500))
    windows = (rng.normal(size=(counts[-1], 3, 96)) + np.array([[2], [-5], [8]])).astype(np.float32)
    agree = np.isclose(numpy_batch(windows[:500]), kernel_features(windows[:500]), rtol=1e-3, atol=1e-4)
    assert agree.mean() > 0.999, "the two versions compute different things"

    features, rows = window_features(windows), np.arange(len(windows))
    context = Context().extend(rows // 100, np.ones(len(rows), bool), features)
    inputs, codes = window_inputs(features, context), rng.integers(4, size=len(rows))
    classifier = fit_classifier(inputs, tuple("abcd"), codes, rows % 2, rows, seed=0).classifier

    table(
        "Windows a call",
        "The 210, NumPy",
        "The 210, kernel",
        "Ratio",
        "All 269",
        "Context",
        "Classifier",
        "Total",
    )
    for count in counts:
        batches = {min(count, batch) for batch in (16, 32, 64, 256, 1024)}
        plain = min(each_us(count, numpy_features, windows[:count], batch) for batch in batches)
        fast = each_us(count, kernel_features, windows[:count])
        steps = (
            each_us(count, window_features, windows[:count]),
            each_us(count, Context().extend, rows[:count], np.ones(count, bool), features[:count]),
            each_us(count, classifier.predict, features[:count], context[:count]),
        )
        row(count, plain, fast, plain / fast, *steps, sum(steps))


def prediction(folder):
    """The same fitted models here and in scikit-learn, in microseconds of CPU a window."""
    if (cows := SHARED_DATA / "activity/wasp_cows.parquet").exists():
        name, samples = "real", pd.read_parquet(cows).drop(columns="bout_id")
    else:
        name, samples = "simulated", pd.read_parquet(herdstream.simulate(folder, animals=5)[1])
    windows = labelled_windows(samples)
    codes, groups = (pd.factorize(each, sort=True)[0] for each in (windows.labels, windows.animals))
    motion, shares, rng = windows.inputs[:, MOTION], window_shares(codes, groups), np.random.default_rng(0)

    def prepared(settings):
        """As in `fit activity`, the models learn from varied copies of the windows."""
        centre, projection = whitening(
            log_amplitudes(motion), codes, shares, settings.components, settings.gamma
        )
        chosen = spread(shares, sized(settings.examples, smoke=300))
        copies = varied(motion, groups, chosen, settings.span, rng)
        examples, points = ((log_amplitudes(each) - centre) @ projection for each in (copies, motion))
        return examples, codes[chosen], rng.permutation(points)

    def compare(model, ours, theirs, points):
        for count in (1, 30, 1000, len(points)):
            some = points[:count]
            quick_us, slow_us = (each_us(count, predict, some, at_least=100) for predict in (ours, theirs))
            row(model, count, quick_us, slow_us, slow_us / quick_us, int((ours(some) == theirs(some)).sum()))

    table(
        "Model",
        f"Windows of {name} cows a call",
        "herdstream",
        "scikit-learn",
        "Ratio",
        "With the same class",
    )
    examples, targets, points = prepared(DEFAULTS["svm"])
    svc = SVC(C=DEFAULTS["svm"].cost, gamma=1.0).fit(examples, targets)
    compare(f"SVM of {len(svc.support_):,} vectors", Svm.from_sklearn(svc).predict, svc.predict, points)
    examples, targets, points = prepared(DEFAULTS["forest"])
    trees = RandomForestClassifier(133, min_samples_leaf=3, max_features=0.2, max_samples=0.3, random_state=0)
    forest = Forest.from_sklearn(trees.fit(examples, targets))
    compare("Forest of 133 trees", lambda rows: forest.predict(rows).argmax(axis=1), trees.predict, points)


def positions(folder):
    """GPS features, group measures and the rolling correlation, on simulated walks."""
    rng, animals, fixes = np.random.default_rng(0), 1000, 300
    offsets, time_s = np.arange(animals + 1) * fixes, np.tile(np.arange(float(fixes)), animals)
    noise = rng.normal(size=(animals, fixes, 2))
    table("Work", "CPU µs an animal")
    for name, walk in (("still", 0.3 * noise), ("moving", noise.cumsum(axis=1))):
        cost_us = each_us(animals, path_features, offsets, time_s, walk.reshape(-1, 2), fixes - 61.0)
        row(f"Path features of 300 fixes, {name}", cost_us)
    for size in (8, 100, 2000, 10_000):
        cost_us = each_us(size, neighbour_features, rng.normal(0, 50, (size, 2)))
        row(f"Neighbour features in a herd of {size:,}", cost_us)
    track, paths = np.ascontiguousarray(walk[:100, -61:].swapaxes(0, 1)), walk[:100].reshape(-1, 2)
    cost_us = each_us(
        100, lambda: group_measures(track, headings(offsets[:101], paths, track[-1]), 60.0, 1.0)
    )
    row("Headings and group measures in a herd of 100", cost_us)
    for phases, name in ((1, "synchronised"), (8, "interpolated")):
        herd = Herd(0.2, 0.3, animals=100, phases=phases)
        marks = list(herd.simulate(sized(1000, smoke=50), seed=0))

        def follow():
            rolling = RollingCorrelation()
            return [herd.update(rolling, mark) for mark in marks]

        row(f"A correlation update in a herd of 100, {name}", each_us(100 * len(marks), follow))


def alert_rules(folder):
    """The alert rules on a simulated dairy, with nine days of history. Live, they get 1 Hz and two ticks a
    second.
    """
    days, seconds = sized((9, 3600), smoke=(1, 60))
    table(
        "Cows",
        "Live: CPU µs a collar-second",
        "State a collar, kB",
        "Stored 10-minute fixes: CPU ms a cow-day",
    )
    for cows in sized((30, 300), smoke=(30,)):
        farm = Simulation(Trial("dairy", cows, days=days + 1, problems="none", seed=1000))
        resolver, engine, watch = resolver_of(farm, folder), HerdEngine("simulated-dairy"), Watch()
        _, observations = next(iter(farm.deliveries(days * DAY_US // SECOND_US)))
        engine.observe(resolver.route(observations)[engine.herd_id], played=True)
        results = [output.tables() for output in engine.ticks(END_US, LABEL_FREE, resolver)]
        fixes = arrays.join([tables["fixes"] for tables in results if "fixes" in tables])
        clock_us = int(arrays.times_us(fixes).max()) + 1

        def read_history(watch, results):
            for tables in results:
                watch.observe(tables)
            watch.advance(engine.herd_id, clock_us, resolver, live=False)

        read_history(Watch(), results[:1])
        history_s = cpu_s(read_history, watch, results, repeats=1)

        # The fixes between minutes are repeats of the newest.
        newest = arrays.in_time_order(fixes).to_pandas().groupby("animal_id", observed=True).tail(1)
        second = pa.Table.from_pandas(newest, fixes.schema, preserve_index=False)

        def judge(rows, at_us):
            watch.observe({"fixes": rows})
            for tick_us in (at_us + SECOND_US // 2, at_us + SECOND_US):
                watch.advance(engine.herd_id, tick_us, resolver, live=True)

        live_s = 0.0
        for at_us in range(clock_us, clock_us + seconds * SECOND_US, SECOND_US):
            rows = second.set_column(
                second.column_names.index("time"), "time", pa.array([at_us] * cows, TIME)
            )
            live_s += cpu_s(judge, rows, at_us, repeats=1)
        watch.advance(engine.herd_id, at_us + SECOND_US, resolver, live=True, at_once=True)
        state_kb = len(dump_state(watch)) / cows / 1000
        row(cows, live_s / (seconds * cows) * 1e6, state_kb, history_s / (cows * days) * 1000)


def partition(folder):
    """Ten simulated animals, in seconds of CPU. All of `correlate` includes reading, alignment and six other
    widths.
    """
    scale = sized(100, smoke=2)
    herdstream.correlate(as_fixes(simulate_regimes(rng := np.random.default_rng(2018), SCENARIO_1)))
    table("Track", "Steps", "Partition", "All of `correlate`, from a data frame")
    for name, regimes in (
        ("Scenario 1", SCENARIO_1),
        ("No change", [Regime(1000 * scale)]),
        ("Scenario 1 repeated", SCENARIO_1 * round(2.86 * scale)),
        ("A faint trend", [Regime(1000, sigma=2 + block / 1000) for block in range(scale)]),
    ):
        track = simulate_regimes(rng, regimes)
        partition_s = cpu_s(lambda: partition_optimally(terms_of(track)), repeats=2)
        row(name, len(track) - 1, partition_s, cpu_s(herdstream.correlate, as_fixes(track), repeats=1))


def conditional_logit(folder):
    """From a long table of 6 options and 9 terms to standard errors, in seconds of CPU."""
    try:
        from xlogit import MultinomialLogit
    except ImportError:
        MultinomialLogit = None
    table("Strata", "herdstream", "xlogit", "Ratio", "The estimates differ by")
    for count in sized((10_000, 100_000), smoke=(1000,)):
        rng = np.random.default_rng(0)
        values = rng.normal(size=(count * 6, 9))
        utilities = (values @ np.linspace(-1, 1, 9) + rng.gumbel(size=len(values))).reshape(count, 6)
        stratum, option = np.divmod(np.arange(len(values)), 6)
        chosen = option == utilities.argmax(axis=1)[stratum]

        def fit():
            return fit_clogit(Strata.of_rows(stratum, chosen, values))

        ours_s, beside = cpu_s(fit), [None] * 3
        if MultinomialLogit:
            peer, names = MultinomialLogit(), [f"x{term}" for term in range(9)]
            peer_s = cpu_s(lambda: peer.fit(values, chosen, names, option, stratum, verbose=0), repeats=2)
            beside = peer_s, peer_s / ours_s, f"{np.abs(peer.coeff_ - fit().estimates).max():.0e}"
        row(count, ours_s, *beside)
    if not MultinomialLogit:
        note("xlogit is not installed: `pip install xlogit` adds the comparison.")


def cluster_sweeps(folder):
    """A sweep of the clustering's sampler on simulated counts at 98 sites, in milliseconds of CPU."""
    rng, each = np.random.default_rng(0), sized(2858, smoke=30)
    visits = Visits.of(
        draw_counts(rng, rng.dirichlet(np.full(98, 0.3), 7), each, rng.poisson(160, 7 * each))[0]
    )
    table("Animals", "Model", "The blocked step", "A whole sweep")
    for model in ("paper", "dispersed"):
        plan = ClusterSettings(model=model, max_groups=25, epsilon=0.1).plan()
        start = search(visits, plan.prior, plan.dispersed, rng)
        chain = Chain(visits, plan.prior, start.group, start.dispersion, rng, start.log_rates)
        row(7 * each, model, *(1000 * cpu_s(step, calls=10) for step in (chain.blocked_step, chain.sweep)))


PARTS = (acceleration, prediction, positions, alert_rules, partition, conditional_logit, cluster_sweeps)
