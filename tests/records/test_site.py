import json
import zipfile

import pandas as pd
import pytest

from herdstream.records.errors import InputError
from herdstream.records.identity import Resolver
from herdstream.records.site.settings import Site, load_site
from herdstream.records.species import Traits, usual_traits
from herdstream.records.storage.commits import Collar
from support import shared

MOVED_COLLAR = """
timezone = "Africa/Nairobi"
[herds.north]
animals = ["A", 7]
species = "cattle"
[animals.B]
species = "leopard"
[species.Cattle]
max_speed_m_s = 5
[[deployments]]
device = "00AB12CD34EF5601"
animal = "A"
end = 2026-06-01T12:00:00Z
[[deployments]]
device = "00AB12CD34EF5601"
animal = "B"
start = 2026-06-03T12:00:00
[[moves]]
animal = 7
herd = "dry"
at = 2026-07-01
"""


def site_of(tmp_path, text):
    (tmp_path / "site.toml").write_text(text)
    return load_site(tmp_path / "site.toml")


def wearer(site, time, animal_id, device_id=None):
    timeline = Resolver(site.roster).timeline(Collar("herd", animal_id, device_id, None))
    return timeline.at(pd.Timestamp(time).value // 1000)


def test_no_file_is_the_default_site():
    assert load_site(None) == Site()


@pytest.mark.parametrize("device", ["00AB12CD34EF5601", "00ab12cd34ef5601", "00-AB-12-CD-34-EF-56-01"])
@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("2026-05-31T00:00Z", ("north", "known", "A")),
        ("2026-06-01T12:00Z", ("herd", "undeployed")),
        ("2026-06-03T08:59Z", ("herd", "undeployed")),
        ("2026-06-03T09:00Z", ("leopard", "known", "B")),
    ],
)
def test_a_collar_moves_between_animals_however_its_id_is_spelt(tmp_path, device, time, expected):
    found = wearer(site_of(tmp_path, MOVED_COLLAR), time, device)
    assert (found.herd_id, found.standing, found.animal_id)[: len(expected)] == expected


def test_an_animal_moves_at_local_midnight_and_a_stranger_is_unknown(tmp_path):
    site = site_of(tmp_path, MOVED_COLLAR)
    before, after = (wearer(site, time, "7") for time in ("2026-06-30T20:59Z", "2026-06-30T21:00Z"))
    assert (before.herd_id, after.herd_id) == ("north", "dry")
    assert before.traits == after.traits == Traits(max_speed_m_s=5)
    assert wearer(site, "2026-01-01T00:00Z", "stray").standing == "unknown"


def test_a_herds_collars_name_its_animals(tmp_path):
    site = site_of(tmp_path, '[herds.milkers]\nspecies = "cattle"\n[herds.milkers.collars]\n4101 = "Daisy"')
    found = wearer(site, "2026-01-01T00:00Z", "4101")
    assert (found.herd_id, found.animal_id, found.traits) == ("milkers", "Daisy", usual_traits("cattle"))


def test_species_are_known_by_common_and_latin_names():
    assert usual_traits("Bos taurus") == usual_traits("COW") != Traits() == usual_traits("cattle egret")
    assert usual_traits("Panthera pardus kotiya").solitary
    assert not usual_traits("Panthera leo").solitary


def test_deployments_come_from_movebank_reference_data(tmp_path):
    site = site_of(
        tmp_path, f"movebank_reference = '{shared('formats/movebank_reference_oystercatcher.csv')}'"
    )
    assert wearer(site, "2019-05-09T21:27Z", "5635").animal_id == "5515867"
    assert wearer(site, "2019-05-09T21:29Z", "5635").standing == "undeployed"
    assert wearer(site, "2019-06-01T00:00Z", "5750").animal_id == "5515867"


DEPLOYMENT = '[[deployments]]\ndevice = "c"\nanimal = "a"\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('timzone = "UTC"', "timzone: there is no such key"),
        ("roster = {}", "roster: there is no such key"),
        ('timezone = "Nairobi"', "timezone: 'Nairobi' is no known time zone"),
        ("[herds.a]\nanimls = []", "herds.a: .*animls"),
        ("[herds.a]\nanimals = [1.5]", r"herds.a.animals\[0\]: Expected"),
        ('[herds.a]\nanimals = ["x"]\n[herds.b]\nanimals = ["x"]', "herds.b.animals: 'x' is also in herds.a"),
        ("[species.cow]\nmax_speed_m_s = 0", "species.cow.max_speed_m_s: Expected"),
        (DEPLOYMENT + DEPLOYMENT + "start = 2026-01-01", r"deployments\[2\]: collar 'c' is still on 'a'"),
        (DEPLOYMENT + "start = 2026-01-02\nend = 2026-01-01", r"deployments\[1\].end: it must come after"),
        (DEPLOYMENT + 'start = "1/2/2026"', r"deployments\[1\].start: '1/2/2026' is not a date"),
        (
            'timezone = "Europe/Berlin"\n' + DEPLOYMENT + "end = 2026-10-25T02:30:00",
            "end: the clocks .* change",
        ),
        ('[[moves]]\nanimal = "a"\nherd = "b"', r"moves\[1\]: .*`at`"),
        ('paddocks = "absent.geojson"', "paddocks: .*absent.geojson: No such file"),
        ('paddocks = "site.toml"', "paddocks: .* is not a GeoJSON"),
        ('[herds.a]\ntimezone = "UTC"', "herds.a: .*above the first"),
        ('[herds.a]\nspecis = "cow"', "herds.a: .*the keys here are animals, collars, species"),
        ('[alerts]\nstay_inside = "top"', "alerts.stay_inside: .*write a list"),
        ('[herds.a.collars]\nc = "b"\n' + DEPLOYMENT, r"collar 'c' is still on .*\[\[deployments\]\] alone"),
        ("\ntimezone = UTC", "line 2"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(tmp_path, content, message):
    with pytest.raises(InputError, match=f"site.toml: .*{message}"):
        site_of(tmp_path, content)


@pytest.mark.parametrize(
    ("properties", "ring", "message"),
    [
        ({}, [(0, 0), (1, 0), (1, 1), (0, 0)], "needs a property name"),
        ({"Name": "top"}, [(5e5, 0), (6e5, 0), (6e5, 1), (5e5, 0)], "must be longitude and latitude"),
        ({"name": "top"}, [(0, 0), (1, 1), (1, 0), (0, 1), (0, 0)], "Self-intersection"),
        ({"name": "top"}, [(0, 0), (1, 0), (1, 1)], "closed rings"),
    ],
)
def test_a_bad_paddock_is_named(tmp_path, properties, ring, message):
    feature = {
        "type": "Feature",
        "properties": properties,
        "geometry": {"type": "Polygon", "coordinates": [ring]},
    }
    (tmp_path / "p.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    with pytest.raises(InputError, match=f"feature 1.*{message}"):
        site_of(tmp_path, 'paddocks = "p.geojson"')


def kml_ring(side, text):
    return f"<{side}BoundaryIs><LinearRing><coordinates>\n {text}\n</coordinates></LinearRing></{side}BoundaryIs>"


KML = f"""<?xml version="1.0" encoding="UTF-8"?>
<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>Farm</name><Folder>
<Placemark><name>Gate</name><Point><coordinates>1,2,0</coordinates></Point></Placemark>
<Placemark><name>Pré haut</name><MultiGeometry><Point><coordinates>1,1</coordinates></Point><Polygon>
{kml_ring("outer", "0,0,0 9,0,0 9, 8,0 0,0,0")}{kml_ring("inner", "6,1 7,1 7,2 6,1")}
</Polygon></MultiGeometry></Placemark></Folder></Document></kml>"""


@pytest.mark.parametrize("name", ["farm.kml", "farm.KMZ"])
def test_paddocks_and_zones_may_be_drawn_in_google_earth(tmp_path, name):
    (tmp_path / "farm.kml").write_text(KML, encoding="utf-8")
    with zipfile.ZipFile(tmp_path / "farm.KMZ", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("doc.kml", KML)
    roster = site_of(tmp_path, f'paddocks = "{name}"\n[alerts]\nzones = "{name}"').roster
    rings = [[[0, 0], [9, 0], [9, 8], [0, 0]], [[6, 1], [7, 1], [7, 2], [6, 1]]]
    assert roster.paddocks == {"Pré haut": {"type": "Polygon", "coordinates": rings}}
    assert roster.zones == roster.paddocks | {"Gate": {"type": "Point", "coordinates": [1, 2]}}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.kml", KML[:300], "cannot be read as KML"),
        ("a.kmz", KML, "cannot be read as KML"),
        ("a.kml", KML.replace("9,0,0", "nan,0,0"), "feature 1"),
        ("a.kml", KML.replace("9,0,0", "9"), "feature 1"),
        ("a.kml", "<kml><NetworkLink/></kml>", "not a link"),
    ],
    ids=["cut", "no zip", "nan", "half a position", "link"],
)
def test_a_bad_map_is_explained(tmp_path, name, text, message):
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"paddocks: .*{message}"):
        site_of(tmp_path, f'paddocks = "{name}"')
