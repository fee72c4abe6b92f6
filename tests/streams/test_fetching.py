import base64
import gzip
import hashlib
import json
import logging
import os
import re
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from herdstream.records.errors import InputError
from herdstream.records.reading.options import ReadOptions
from herdstream.records.site.settings import load_site
from herdstream.records.storage.snapshot import ALL_TIME, Snapshot
from herdstream.records.storage.store import Store
from herdstream.streams.fetching import ledger as fetch_ledger
from herdstream.streams.fetching.new_lines import line_encoding, write_new_lines
from herdstream.streams.fetching.schedule import Fetcher, running_fetchers
from support.mock_http import Reply, mock_server
from support.service import eventually

KEY, PASSWORD = "C0FFEE" * 20, "correct horse"
TERMS = "<span>License Terms: </span>Cite us."
NOW = datetime.now(UTC).replace(microsecond=0, tzinfo=None)


class Farm:
    """Stands for the service, with a clock that the test moves."""

    def __init__(self, folder):
        self.folder, self.store = folder, Store(folder / "data")
        self.dead_letters, self.now_s = [], 0.0

    def configure(self, settings, name="one"):
        (self.folder / "site.toml").write_text(f"[sources.{name}]\n{settings}")
        self.options = ReadOptions(site := load_site(self.folder / "site.toml"))
        self.fetcher = Fetcher(name, site.sources[name], site.folder, self, lambda: self.now_s)

    def dead_letter(self, reason, message):
        self.dead_letters.append(reason)

    def fetch(self, after_s=3600):
        self.now_s += after_s
        return self.fetcher.run_due()

    def longitudes(self):
        slices = Snapshot(self.store).observations({"fixes": ALL_TIME}, None)
        return sorted(
            lon for _, rows in slices for lon in rows["fixes"]["lon"].to_pylist() if lon is not None
        )

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in self.store.root.rglob("*") if path.is_file())


class Vendor:
    """Holds fixes, each as its longitude and its age in days. Scripted replies come first."""

    def __init__(self):
        self.fixes, self.script, self.queries = [], [], []

    def __call__(self, request):
        self.queries.append(request.query)
        if self.script:
            return self.script.pop(0)
        numbered = enumerate(self.fixes, 1000)
        return self.answer(
            request, [(number, lon, NOW - timedelta(days)) for number, (lon, days) in numbered]
        )


class Movebank(Vendor):
    HEADER = (
        "deployment_id,sensor_type_id,individual_local_identifier,tag_local_identifier,"
        "location_lat,location_long,timestamp,visible,event_id\r\n"
    )
    SETTINGS = 'kind = "movebank"\nstudy_id = 42\nurl = "{}/direct-read"\n'
    terms_accepted, terms = True, TERMS
    # The longitudes of fixes that belong to no deployment.
    undeployed = ()

    def answer(self, request, fixes):
        if (
            request.headers["Authorization"]
            != "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        ):
            return Reply(status=403)
        if digest := request.query.get("license-md5"):
            if digest != hashlib.md5(self.terms.encode()).hexdigest():
                return Reply(status=403)
            self.terms_accepted = request.headers["Cookie"] == "JSESSIONID=7"
        if not self.terms_accepted:
            return Reply(TERMS, headers=[("accept-license", "true"), ("Set-Cookie", "JSESSIONID=7")])
        wanted = {"entity_type": "event", "study_id": "42", "sensor_type_id": "653", "attributes": "all"}
        rows = [
            (',653,"",' if lon in self.undeployed else '5,653,"Ada",')
            + f'"131",50.5,{lon},{time}.000,true,{number}\r\n'
            for number, lon, time in fixes
            if f"{time:%Y%m%d%H%M%S}000" >= request.query.get("timestamp_start", "")
            and wanted.items() <= request.query.items()
        ]
        return Reply(self.HEADER + "".join(rows))


class Vectronic(Vendor):
    SETTINGS = 'kind = "vectronic"\nurl = "{}"\nkey_env = {{ 7 = "COLLAR_KEY" }}\n'

    def answer(self, request, fixes):
        if (request.path, request.query["collarkey"]) != ("/v2/collar/7/gps", KEY):
            return Reply(f"no access with {request.query}", 403)
        positions = [
            {
                "idPosition": number,
                "idCollar": 7,
                "acquisitionTime": time.isoformat(),
                "scts": NOW.isoformat(),
            }
            | {
                "originCode": "I",
                "ecefX": None,
                "latitude": 50.5,
                "longitude": lon,
                "dop": 1.2,
                "idFixType": 13,
            }
            | {"mainVoltage": 3.4, "temperature": 11}
            for number, lon, time in fixes
            if number > int(request.query.get("gt-id", 0))
        ]
        return Reply(json.dumps(positions))


@pytest.fixture
def farm(tmp_path, monkeypatch):
    for name, value in {"MOVEBANK_USERNAME": "me", "MOVEBANK_PASSWORD": PASSWORD, "COLLAR_KEY": KEY}.items():
        monkeypatch.setenv(name, value)
    return Farm(tmp_path)


@pytest.fixture
def vendor(request, farm):
    vendor = request.param()
    with mock_server(vendor) as url:
        vendor.settings = vendor.SETTINGS.format(url)
        farm.configure(vendor.settings)
        yield vendor


def with_vendors(*vendors):
    return pytest.mark.parametrize("vendor", vendors, indirect=True)


@with_vendors(Movebank, Vectronic)
def test_each_record_is_taken_once_also_when_it_comes_late(farm, vendor, caplog):
    farm.fetch()
    vendor.fixes += [(1, 40), (2, 1)]
    farm.configure(vendor.settings + 'recheck_every = "0.000001s"')
    farm.fetch()
    assert farm.longitudes() == [1, 2]
    vendor.fixes += [(3, 0), (4, 5)]
    farm.configure(vendor.settings, "renamed")
    farm.fetch()
    assert vendor.queries[-1].keys() & {"timestamp_start", "gt-id"}
    commits = farm.store.head()
    farm.fetch()
    assert (farm.longitudes(), farm.store.head()) == ([1, 2, 3, 4], commits)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@with_vendors(Movebank, Vectronic)
@pytest.mark.parametrize("imported", [False, True])
def test_a_kill_around_the_import_loses_and_doubles_nothing(farm, vendor, monkeypatch, imported):
    def killed(*arguments, real=fetch_ledger.import_file):
        if imported:
            real(*arguments)
        raise SystemExit

    vendor.fixes += [(1, 2), (2, 1)]
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(fetch_ledger, "import_file", killed)
        farm.fetch()
    vendor.fixes.append((3, 0))
    farm.configure(vendor.settings)
    farm.fetch()
    assert farm.longitudes() == [1, 2, 3]


@with_vendors(Movebank, Vectronic)
def test_failures_back_off_and_move_no_cursor(farm, vendor, caplog):
    vendor.fixes += [(1, 40), (2, 1)]
    vendor.script += [
        Reply(status=500),
        Reply("<html>Down for maintenance</html>"),
        Reply(Movebank.HEADER + "5,653,Ada,131,50.5,9,2024-05-01 08:00:00.000,true,1000\r\n5,653,Ad"),
        Reply(Movebank.HEADER + "more", cut_at=len(Movebank.HEADER)),
        Reply(status=429, headers=[("Retry-After", "2000")]),
    ]
    waits_s = [farm.fetch(3600) for _ in range(5)]
    assert waits_s == [60, 120, 240, 480, 2000]
    farm.fetch(1999)
    assert (len(vendor.queries), farm.longitudes()) == (5, [])
    farm.fetch(1)
    assert farm.longitudes() == [1, 2]
    assert "Traceback" not in caplog.text


@with_vendors(Movebank, Vectronic)
def test_secrets_reach_no_log_and_no_file(farm, vendor, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    vendor.fixes.append((1, 1))
    farm.fetch()
    monkeypatch.setenv("COLLAR_KEY", KEY + "0")
    monkeypatch.setenv("MOVEBANK_PASSWORD", PASSWORD + "0")
    farm.fetch()
    assert "HTTP 403" in caplog.text
    for secret in (KEY, PASSWORD):
        assert secret not in caplog.text
        assert secret.encode() not in farm.stored_bytes()


@with_vendors(Movebank)
def test_an_event_older_than_the_look_back_waits_for_the_recheck(farm, vendor):
    vendor.fixes.append((1, 1))
    farm.fetch()
    vendor.fixes += [(2, 30), (3, 300)]
    farm.fetch()
    assert farm.longitudes() == [1]
    farm.configure(vendor.settings + 'recheck_every = "0.000001s"')
    farm.fetch()
    assert farm.longitudes() == [1, 2, 3]


@with_vendors(Movebank)
def test_nothing_before_the_start_is_asked_for(farm, vendor):
    vendor.fixes += [(1, 30), (2, 300)]
    farm.configure(vendor.settings + f"start = {(NOW - timedelta(100)).date()}")
    farm.fetch()
    assert farm.longitudes() == [1]


@with_vendors(Movebank)
def test_license_terms_are_accepted_only_when_the_site_says_so(farm, vendor, caplog):
    vendor.terms_accepted, vendor.fixes = False, [(1, 1)]
    farm.fetch()
    assert "accept_license = true" in caplog.text
    assert not vendor.terms_accepted
    farm.configure(vendor.settings + "accept_license = true")
    farm.fetch()
    assert farm.longitudes() == [1]


@with_vendors(Movebank)
def test_a_refused_acceptance_is_not_blamed_on_the_password(farm, vendor, caplog):
    vendor.terms_accepted, vendor.terms = False, "Changed meanwhile"
    farm.configure(vendor.settings + "accept_license = true")
    farm.fetch()
    assert "accept them on movebank.org" in caplog.text and "password" not in caplog.text


@with_vendors(Movebank)
def test_no_permission_is_told_from_no_events(farm, vendor, caplog):
    farm.fetch()
    assert "ERROR" not in caplog.text
    vendor.script.append(Reply("<p>No data available.</p><p>Please contact the data owner.</p>"))
    farm.fetch()
    assert "ask the study's owner" in caplog.text


@with_vendors(Movebank)
def test_what_a_tag_recorded_off_an_animal_waits_for_a_deployment(farm, vendor, caplog):
    vendor.fixes, vendor.undeployed = [(1, 3), (2, 2), (3, 1)], (1, 2, 3)
    farm.fetch()
    assert "define deployments" in caplog.text and farm.longitudes() == []
    for vendor.undeployed, expected in (((1, 3), [2]), ((1,), [2, 3])):
        farm.fetch()
        assert farm.longitudes() == expected
    farm.configure(vendor.settings + '[[deployments]]\ndevice = 131\nanimal = "Ada"')
    farm.fetch()
    assert farm.longitudes() == [1, 2, 3]


@with_vendors(Movebank, Vectronic)
def test_a_secret_may_be_in_a_file(farm, vendor, monkeypatch):
    for name in ("MOVEBANK_PASSWORD", "COLLAR_KEY"):
        (farm.folder / name).write_text(os.environ[name] + "\n")
        monkeypatch.delenv(name)
        monkeypatch.setenv(f"{name}_FILE", str(farm.folder / name))
    vendor.fixes.append((1, 1))
    farm.fetch()
    assert farm.longitudes() == [1]


@with_vendors(Vectronic)
def test_a_bad_key_file_stops_no_other_collar(farm, vendor, caplog):
    (keys := farm.folder / "keys").mkdir()
    (keys / "a.keyx").write_text("<collarKey>")
    for name, collar in (("b", 6), ("c", 7)):
        (keys / f"{name}.keyx").write_text(
            f'<collarKey><collar ID="{collar}"><key>{KEY}</key></collar></collarKey>'
        )
    vendor.fixes.append((1, 1))
    farm.configure(re.sub("key_env.*", 'key_files = "keys"', vendor.settings))
    farm.fetch()
    assert farm.longitudes() == [1]
    assert "a.keyx: it is not a Vectronic key file" in caplog.text
    assert "b.keyx: HTTP 403" in caplog.text


def table(*longitudes):
    return "time,lon,lat\n" + "".join(f"2024-05-01T08:{lon:02}:00Z,{lon},50\n" for lon in longitudes)


@pytest.fixture
def inbox(farm):
    (farm.folder / "inbox" / "may").mkdir(parents=True)
    farm.configure('kind = "folder"\npath = "inbox"')
    return farm.folder / "inbox"


def settle(farm):
    farm.fetch(10)
    farm.fetch(10)


def test_a_file_is_taken_when_it_has_stopped_changing(farm, inbox):
    for rows in range(1, 4):
        (inbox / "cow.csv").write_text(table(*range(1, rows + 1)))
        farm.fetch(10)
    (inbox / "other.csv.part").write_text(table(9))
    assert farm.longitudes() == []
    settle(farm)
    assert farm.longitudes() == [1, 2, 3]
    assert (inbox / "cow.csv").read_text() == table(1, 2, 3)


def test_a_file_that_grows_or_is_replaced_doubles_no_rows(farm, inbox):
    (inbox / "may" / "calf.csv.gz").write_bytes(gzip.compress(table(1).encode()))
    for text in (table(1, 2), table(1, 2, 3), table(4, 3, 2).replace("\n", "\r\n"), table(1, 4)):
        (inbox / "cow.csv").write_text(text)
        settle(farm)
        farm.configure('kind = "folder"\npath = "inbox"')
    os.utime(inbox / "may" / "calf.csv.gz", (0, 0))
    (inbox / "cow.csv").rename(inbox / "may" / "cow.csv")
    settle(farm)
    assert (farm.longitudes(), farm.dead_letters) == ([1, 1, 2, 3, 4], [])


def test_half_a_line_waits_longer(farm, inbox):
    (inbox / "cow.csv").write_text(table(1, 2)[:-1])
    settle(farm)
    assert farm.longitudes() == []
    farm.fetch(60)
    assert farm.longitudes() == [1, 2]


def test_a_bad_file_is_reported_once_and_taken_when_mended(farm, inbox):
    (inbox / "may" / "cow.csv").write_text(table(1) + "2024-05-01T09:00:00Z,east,50\n")
    (inbox / "ox.csv").write_text(table(5))
    settle(farm)
    farm.configure('kind = "folder"\npath = "inbox"')
    settle(farm)
    assert [reason.split(":")[0] for reason in farm.dead_letters] == ["may/cow.csv, line 3, column lon"]
    (inbox / "may" / "cow.csv").write_text(table(1, 2))
    settle(farm)
    assert farm.longitudes() == [1, 2, 5]


def test_a_refused_file_is_tried_again_with_other_options(farm, inbox):
    (inbox / "cow.csv").write_text("time,lon,lat\n01/05/2024 08:00,1,50\n")
    settle(farm)
    assert len(farm.dead_letters) == 1
    farm.options = replace(farm.options, time_format="%d/%m/%Y %H:%M")
    settle(farm)
    assert farm.longitudes() == [1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(
    ("heading", "old", "new"),
    [
        (
            "Collar,12,Date,2024-05-01\n\nid,time,lon,lat\n,UTC,deg,deg\n",
            "a,2024-05-01,,\n",
            "a,2024-05-02,1,2\n",
        ),
        ("id;time;3D;lon;lat;note\r", 'a;1.5.24;1;1,5;2;"x\ry"\r', 'a;2.5.24;1;1,5;2;"z\ry"\r'),
        ("", "$GPRMC,080000,A,5000.0,N,01500.0,E,0,0,010524,,*00\n", "$GPRMC,080001,V,,,,,,,010524,,*00\n"),
    ],
)
def test_new_lines_keep_their_heading(tmp_path, encoding, heading, old, new):
    whole, part, seen = tmp_path / "whole", tmp_path / "part", set()
    for text in (heading + old, heading + old + new):
        whole.write_bytes(text.encode(encoding))
        write_new_lines(
            whole, part, line_encoding(whole.read_bytes()), lambda row: not (row in seen or seen.add(row))
        )
    assert part.read_bytes().decode(encoding) == heading + new


def test_a_silent_vendor_holds_up_neither_other_sources_nor_shutdown(farm, inbox):
    asked, released = threading.Event(), threading.Event()
    (inbox / "cow.csv").write_text(table(1))
    with mock_server(lambda _: asked.set() or (released.wait() and Reply("[]"))) as url:
        farm.configure(Vectronic.SETTINGS.format(url))
        with running_fetchers(farm):
            asked.wait()
            folder = '[sources.two]\nkind = "folder"\npath = "inbox"\nevery = "0.05s"\nsettle = "0.05s"'
            farm.configure(Vectronic.SETTINGS.format(url) + folder)
            assert eventually(farm.longitudes) == [1]
        released.set()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('kind = "ftp"', r"sources\.one\.kind"),
        ('kind = "movebank"', r"sources\.one: .*study_id"),
        ('kind = "folder"\npath = "x"\nevery = "often"', r"sources\.one: every: 'often'"),
        ('kind = "movebank"\nstudy_id = 1\nsensors = ["sonar"]', r"sources\.one\.sensors"),
        ('kind = "movebank"\nstudy_id = 1\nevery = "5s"', "every: must be at least 60s"),
        ('kind = "movebank"\nstudy_id = 1\nurl = "http://example.invalid"', "url: it must start with https"),
        ('kind = "vectronic"', "key_files"),
        (f'kind = "vectronic"\nkey_env = {{ 7 = "{KEY}" }}', r"key_env\.7: give the name of an environment"),
    ],
)
def test_a_mistake_in_a_source_names_its_key(farm, settings, words):
    with pytest.raises(InputError, match=words) as refusal:
        farm.configure(settings)
    assert KEY not in str(refusal.value)
