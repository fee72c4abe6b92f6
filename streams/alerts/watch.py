"""One herd's alerts, from its result tables. Like the engine, it reads no clock and does no I/O.

Tables only queue up. Once a minute they are thinned into the history, and the rules judge the rows that are new.
Each rule follows each animal on its own newest row, so a collar that is hours behind is still watched.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from herdstream.models.kernel import Bools, Ints
from herdstream.models.series import grown
from herdstream.models.units import BEGINNING_US, DAY_US, END_US, HOUR_US, MINUTE_US, SECOND_US
from herdstream.records import arrays
from herdstream.records.identity import Resolver
from herdstream.streams.alerts.book import Book, as_table
from herdstream.streams.alerts.cast import Cast
from herdstream.streams.alerts.feeds import HEARD, HOURS, RECENT, SLOT_US, TRACK, Feed
from herdstream.streams.alerts.history import History
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.rules import all_rules
from herdstream.streams.alerts.scene import Scene

FEEDS = {feed.name: feed for rule in all_rules() for feed in (*rule.judges, *rule.reads)}
# The beginnings of the names of the columns that are read, by table.
COLUMNS = {
    table: (
        "time",
        "species",
        *dict.fromkeys(
            name for each in FEEDS.values() if each.table == table for name in (each.by, *each.columns)
        ),
    )
    for table in dict.fromkeys(feed.table for feed in FEEDS.values() if feed.table)
}
# So much history gives every baseline its full length.
LOOK_BACK_US = 9 * DAY_US
# A problem that only older data show notifies nobody.
ALERT_AGE_US = DAY_US

ROUND_US = 10 * MINUTE_US
# A live herd whose data have paused, as after a batch, is judged without waiting for its round.
PAUSE_US = 2 * SECOND_US
MAX_SPARE_ROUNDS = 10
DOWNTIME_US = 65 * MINUTE_US
# A long span is judged in parts of about this many slots for all the animals together.
PART_SLOTS = 250_000


@dataclass
class Watch:
    queued: dict[str, list[pa.Table]] = field(default_factory=dict)
    history: History = field(default_factory=History)
    book: Book = field(default_factory=Book)
    # By rule and feed, the time of each subject's last judged row.
    judged_us: dict[str, Ints] = field(default_factory=dict)
    # How far the rules that go by the clock have come.
    clock_judged_us: int = BEGINNING_US
    # The clock when the queue was last emptied, and when all the rules last ran.
    looked_us: int = BEGINNING_US
    round_us: int = BEGINNING_US
    # Tables have come since the last tick; and the clock when some last did, if no round has seen them.
    has_news: bool = False
    news_us: int | None = None
    spare_rounds: int = MAX_SPARE_ROUNDS

    def __post_init__(self) -> None:
        self._live = False
        self._cast: Cast | None = None
        self._rules: list[Rule] = []
        self._watched: dict[str, Bools] = {}

    def observe(self, tables: dict[str, pa.Table]) -> None:
        for name, table in tables.items():
            if name in COLUMNS and table.num_rows:
                self.queued.setdefault(name, []).append(table)
                self.has_news = True

    def advance(
        self,
        herd_id: str,
        clock_us: int,
        resolver: Resolver,
        *,
        live: bool,
        at_once: bool = False,
        turn: float = 0.0,
    ) -> pa.Table | None:
        """Rows of `alerts` that are new or have changed.

        Unless the herd is live, every row before the clock has been given, and END_US says that no more come.
        The herd's minutes and rounds begin `turn` of their length after the clock's.
        """
        if self.has_news:
            self.has_news, self.news_us = False, clock_us
        is_round = at_once or clock_us == END_US or _has_turned(self.round_us, clock_us, ROUND_US, turn)
        if is_round:
            self.spare_rounds = min(self.spare_rounds + 1, MAX_SPARE_ROUNDS)
        elif live and self.spare_rounds and self.news_us is not None and clock_us - self.news_us >= PAUSE_US:
            self.spare_rounds, is_round = self.spare_rounds - 1, True
        elif not self.queued or not _has_turned(self.looked_us, clock_us, MINUTE_US, turn):
            return None
        # After the service has been down, what was sent meanwhile gets a round's time to come in.
        heard_us = self.looked_us if live and clock_us - self.looked_us > DOWNTIME_US else clock_us
        self.looked_us = clock_us
        if is_round:
            self.round_us, self.news_us = clock_us, None
        self._live = live
        cast = self._take_in(herd_id, clock_us, resolver, live=live)
        now_us = self._judge(cast, clock_us, heard_us, is_round=is_round)
        return as_table(herd_id, self.book.take_news(now_us, clock_us - ALERT_AGE_US if live else None))

    def _take_in(self, herd_id: str, clock_us: int, resolver: Resolver, *, live: bool) -> Cast:
        queued = {name: _joined(name, tables) for name, tables in self.queued.items()}
        self.queued = {}
        animals = {name: self.history.meet(table) for name, table in queued.items()}
        cast = self._cast_for(herd_id, resolver)
        feeds = {TRACK, RECENT, *(feed for rule in self._rules for feed in (*rule.judges, *rule.reads))}
        for name, table in queued.items():
            self._look_again(self.history.add(name, table, animals[name], feeds, clock_us, live=live))
        return cast

    def _look_again(self, gained: dict[str, tuple[Ints, Ints]]) -> None:
        """Rows that fill in the past can change what the newest one means, so it is judged again."""
        for key, judged_us in self.judged_us.items() if gained else ():
            if rows := gained.get(key.partition("/")[2]):
                subject, time_us = (each[rows[0] < len(judged_us)] for each in rows)
                judged_us[subject[time_us <= judged_us[subject]]] -= 1

    def _cast_for(self, herd_id: str, resolver: Resolver) -> Cast:
        cast, history = self._cast, self.history
        if (
            cast is None
            or (cast.resolver is not resolver and cast.roster != resolver.roster)
            or len(cast.names) != len(history.animals)
            or cast.stated_species != history.species
        ):
            cast = self._cast = Cast(herd_id, resolver, history.animals, history.species)
            self._watched = {rule.name: _watched(rule, cast) for rule in all_rules()}
            self._rules = [rule for rule in all_rules() if self._watched[rule.name].any()]
        return cast

    def _judge(self, cast: Cast, clock_us: int, heard_us: int, *, is_round: bool) -> int:
        """Returns the time that the herd has reached."""
        history, live, until_us, now_us = self.history, self._live, clock_us - 1, clock_us
        if not is_round:
            scene = self._scene(cast, BEGINNING_US)
            self._apply([rule for rule in self._rules if rule.urgent], scene, until_us)
            return now_us if live else BEGINNING_US
        self._look_again(history.work_out_moves(until_us))
        if not live:
            # A file that ends is no silence, so the clock stops with the newest row.
            now_us = min(until_us, int(history.ledger(HEARD).time_us().max(initial=BEGINNING_US)))
            # Hourly rows come a little after their hour. Waiting for them makes batching irrelevant.
            hours_until_us = int(history.ledger(HOURS).time_us().max(initial=BEGINNING_US))
            if clock_us < hours_until_us + DAY_US:
                until_us = min(until_us, hours_until_us + HOUR_US - 1)
                now_us = min(now_us, until_us)
        part_us = max(DAY_US, PART_SLOTS // max(len(cast.names), 1) * SLOT_US)
        while (end_us := self._first_new_us() + part_us) < min(until_us, END_US // 2):
            self._apply(self._rules, self._scene(cast, min(end_us, now_us, heard_us)), end_us)
        scene = self._scene(cast, min(now_us, heard_us))
        self._apply([rule for rule in self._rules if rule.urgent], scene, clock_us - 1)
        self._apply([rule for rule in self._rules if not rule.urgent], scene, until_us)
        self._tidy(scene, until_us, now_us)
        return now_us

    def _scene(self, cast: Cast, until_us: int) -> Scene:
        span_us = self.clock_judged_us, max(until_us, self.clock_judged_us)
        self.clock_judged_us = span_us[1]
        open_rules = {name for name, alerts in self.book.open.items() if alerts}
        return Scene(self.history, cast, span_us, open_rules, live=self._live)

    def _cursors_us(self, rule: Rule, feed: Feed) -> Ints:
        key = f"{rule.name}/{feed.name}"
        subjects = self.history.count(feed.by)
        self.judged_us[key] = grown(self.judged_us.get(key, np.empty(0, np.int64)), subjects, BEGINNING_US)
        return self.judged_us[key]

    def _first_new_us(self) -> int:
        first_us = END_US
        for rule in self._rules:
            for feed in () if rule.by_clock else rule.judges:
                if ledger := self.history.ledger(feed):
                    judged_us = self._cursors_us(rule, feed)
                    subject = np.arange(len(judged_us))
                    rows = ledger.after(subject, judged_us)
                    rows = rows[rows < ledger.offsets(len(subject))[1:]]
                    first_us = int(ledger.time_us(rows).min(initial=first_us))
        return first_us

    def _apply(self, rules: list[Rule], scene: Scene, until_us: int) -> None:
        for rule in rules:
            found = [
                each
                for feed in rule.judges
                if scene[feed] and (each := self._look(rule, feed, scene, until_us))
            ]
            if found:
                verdicts = found[0] if len(found) == 1 else Verdicts.joined(found)
                watched = self._watched[rule.name][verdicts.subject * (rule.about == "animal_id")]
                if rule.by_clock:
                    after_us, end_us = scene.clock_span_us
                    watched &= (verdicts.time_us > after_us) & (verdicts.time_us <= end_us)
                self.book.enter(rule, verdicts, watched, scene)

    def _look(self, rule: Rule, feed: Feed, scene: Scene, until_us: int) -> Verdicts | None:
        if rule.by_clock:
            return rule.judge(scene, feed, np.empty(0, np.int64))
        ledger, judged_us = scene[feed], self._cursors_us(rule, feed)
        rows = ledger.between(np.arange(len(judged_us)), judged_us, rule.settled_us(until_us))
        judged_us[ledger.subject(rows)] = ledger.time_us(rows)
        return rule.judge(scene, feed, rows) if len(rows) else None

    def _tidy(self, scene: Scene, until_us: int, now_us: int) -> None:
        """Close what is no longer watched, and forget what no rule will look at again."""
        cast, watched = scene.cast, self._watched
        for alert in self.book.open_alerts():
            of_animal = alert.animal_id is not None
            if (
                alert.rule not in watched
                or not watched[alert.rule][alert.subject * of_animal]
                or (of_animal and cast.leaves_us(cast.names[alert.subject], alert.shown_us) <= now_us)
            ):
                self.book.close(alert, now_us, scene)
        for rule in all_rules():
            for feed in rule.judges if rule not in self._rules and not rule.by_clock else ():
                if self.history.ledger(feed):
                    # Once it is turned on, it starts from then.
                    self._cursors_us(rule, feed)[:] = now_us
        for name, ledger in list(self.history.ledgers.items()):
            if kept := FEEDS.get(name):
                subjects = self.history.count(kept.by)
                ledger.forget(subjects, min(until_us, now_us) - SLOT_US, kept.keep_us, kept.keep_rows)
            else:
                del self.history.ledgers[name]


def _has_turned(before_us: int, now_us: int, period_us: int, turn: float) -> bool:
    late_us = int(turn * period_us)
    return (before_us - late_us) // period_us != (now_us - late_us) // period_us


def _watched(rule: Rule, cast: Cast) -> Bools:
    """For each animal, or else once for the herd."""
    groups = cast.groups if rule.about == "animal_id" else [cast.main]
    watched = np.array(
        [rule.name not in (each.limits.off or ()) and rule.applies(each, cast.roster) for each in groups],
        bool,
    )
    return watched[cast.group_of] if rule.about == "animal_id" else watched


def _joined(name: str, tables: list[pa.Table]) -> pa.Table:
    table = tables[0] if len(tables) == 1 else pa.concat_tables(tables, promote_options="permissive")
    return arrays.join(
        [table.select([each for each in table.column_names if each.startswith(COLUMNS[name])])]
    )
