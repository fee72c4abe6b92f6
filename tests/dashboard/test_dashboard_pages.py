"""The dashboard in Chromium, with names that would run as script if any page took them for markup."""

import json
import time
from types import SimpleNamespace
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import herdstream
from herdstream.records.storage.labels import read_labels
from herdstream.records.storage.registry import Registry
from herdstream.streams.dashboard import routes
from herdstream.streams.log.interface import now_us
from support.browser import chromium, visit
from support.incidents import alert_row, commit_alerts
from support.mock_http import Reply, mock_server
from support.service import eventually
from support.tables import START, at, shaking, wandering
from support.web import serving

NAME = "<img src=x onerror=alert(1)>"
HERD = "north <b>&?#/"
SITE = 'timezone = "Africa/Nairobi"\npaddocks = "paddocks.geojson"\n'
RING = [[14.99, -22.01], [15.01, -22.01], [15.01, -21.99], [14.99, -21.99], [14.99, -22.01]]
PADDOCK = {
    "type": "Feature",
    "properties": {"name": NAME},
    "geometry": {"type": "Polygon", "coordinates": [RING]},
}
PHONE = {"width": 360, "height": 740}
WAIT_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=WAIT_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def web(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    (folder / "site.toml").write_text(SITE)
    (folder / "paddocks.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [PADDOCK]}))
    fixes = (
        wandering(3, np.arange(0, 3 * 3600, 60)).replace({"animal_id": {"a0": NAME}}).assign(battery_v=3.6)
    )
    measured = pd.DataFrame({"time": at([0]), "variable": NAME, "value": 1.0})
    tables = [each.assign(herd_id=HERD) for each in (fixes, shaking(NAME, np.arange(320) / 16), measured)]
    plane = pd.DataFrame(
        {
            "herd_id": "plane",
            "animal_id": "p",
            "time": at(np.arange(9) * 14_400),
            "x": np.arange(9) * 100.0,
            "y": 5e6,
        }
    )
    herdstream.process([*tables, plane], folder / "data", site=folder / "site.toml")
    with serving(folder / "data", folder / "site.toml") as web:
        web.site = folder / "site.toml"
        yield web


@pytest.fixture
def page(browser, web):
    """A test fails if a script raises, a policy is broken, an alert opens, or a request goes elsewhere."""
    # The browser's own zone is far from the site's.
    with browser.new_context(timezone_id="America/Los_Angeles", locale="en-GB") as context:
        context.set_default_timeout(WAIT_MS)
        page, faults = context.new_page(), []
        page.origins = [web.url]
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on(
            "console",
            lambda message: "Content Security Policy" in message.text and faults.append(message.text),
        )
        page.on(
            "request",
            lambda request: request.url.startswith(tuple(page.origins)) or faults.append(request.url),
        )
        page.on(
            "dialog",
            lambda dialog: (
                dialog.accept()
                if dialog.type == "confirm"
                else (faults.append(dialog.message), dialog.dismiss())
            ),
        )
        yield page
        assert faults == [] and not page.locator("main img").count()


def sign_in(page, web, role="staff", **limits):
    page.goto(f"{web.url}/signin?token={web.token(role, **limits)}")
    page.wait_for_selector("main[aria-busy=false]")


def go(page, web, name, **query):
    page.locator("main").evaluate("(main) => main.ariaBusy = 'true'")
    page.goto(f"{web.url}/#/{name}?{urlencode(query)}")
    page.wait_for_selector("main[aria-busy=false]")
    assert "cannot be shown" not in page.inner_text("main"), page.inner_text("main")


def test_signing_in_and_out(page, web):
    page.goto(f"{web.url}/signin?token=wrong")
    expect(page.get_by_role("alert")).to_contain_text("link is not valid")
    assert "wrong" not in page.url
    page.goto("about:blank")
    page.goto(f"{web.url}/#/health")
    for token, words in (("wrong", "not valid"), (web.token("ingest"), "for a machine")):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("alert")).to_contain_text(words)
    page.get_by_label("Token").fill(web.token("viewer", "visitor"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Data health")
    assert page.evaluate("document.cookie") == "" and not page.get_by_role("link", name="Add data").count()
    page.get_by_text("Account").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in to herdstream")

    page.goto(f"{web.url}/signin?token={web.token('viewer', 'leaver')}")
    expect(page.get_by_role("img", name="Map of the animals")).to_be_visible()
    herdstream.revoke_token("leaver", web.data)
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in to herdstream")


@pytest.mark.parametrize("limits", [{}, {"coarse_m": 5000, "delay": "1d"}], ids=["exact", "veiled"])
def test_every_page_fits_a_phone_and_shows_names_as_text(page, web, limits):
    page.set_viewport_size(PHONE)
    sign_in(page, web, "viewer" if limits else "admin", **limits)
    pages = [
        ("map", {"animal": NAME}),
        ("herd", {}),
        ("animals", {}),
        ("animal", {"animal": NAME}),
        ("health", {}),
    ]
    for name, query in [*pages, ("add", {}), ("models", {}), ("incidents", {})]:
        go(page, web, name, herd=HERD, **query)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], name
        assert not page.locator("main img").count() and "NaN" not in page.inner_html("main"), name
        assert (name, query) not in pages or NAME in page.inner_text("main"), name
    for name in ("map", "herd", "animals", "animal"):
        go(page, web, name, herd="plane", animal="p")
    assert ("25 m/h" in page.inner_text("main") or "600 m" in page.inner_text("main")) != bool(limits)


def test_the_map_follows_live_fixes_and_goes_back_in_time(page, web):
    def report(lat, ago_s=0):
        row = {"herd_id": "live", "animal_id": NAME, "time": time.time() - ago_s, "lon": 15.0, "lat": lat}
        assert web.ask("POST", "/v1/observations", web.admin, json=[row]).is_success

    report(-22.0, 60)
    eventually(lambda: "live" in web.ingest.log.latest.herds())
    sign_in(page, web)
    go(page, web, "map", herd="live")
    # The only animal is in the middle.
    page.get_by_role("img", name="Map of the animals").click()
    expect(page.get_by_role("heading", name=NAME)).to_be_visible()
    report(-22.0005)
    expect(page.locator("aside")).to_contain_text("-22.00050, 15.00000")

    go(page, web, "map", herd="plane", animal="p")
    expect(page.locator("aside")).to_contain_text("x 800 m")
    page.get_by_label("Go to a date and time").fill("2024-05-01T19:30")
    expect(page.locator("aside")).to_contain_text("x 200 m")
    page.get_by_role("slider", name="Time").press("Home")
    expect(page.locator(".notice")).to_have_text("1 May 2024, 11:00")
    page.get_by_role("button", name="Play").click()
    expect(page.locator("aside")).to_contain_text("x 100 m")
    page.get_by_role("button", name="Newest").click()
    expect(page.locator("aside")).to_contain_text("x 800 m")


def test_an_incident_appears_with_its_plot_and_is_acknowledged_and_resolved(page, web):
    page.goto(f"{web.url}/signin?token={web.token('staff', 'Wanjiru')}")
    page.get_by_role("link", name="Incidents").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Incidents")
    series = [{"label": NAME, "time": [START.timestamp(), START.timestamp() + 600], "value": [1, 30]}]
    evidence = json.dumps({"title": NAME, "unit": "m", "threshold": 25, "series": series})
    commit_alerts(web.ingest.store, alert_row("down", NAME, now_us(), HERD, evidence=evidence))
    page.get_by_role("link", name=f"{NAME} has down").click()
    page.locator(".chart svg").press("ArrowLeft")
    expect(page.locator(".legend")).to_contain_text("30 m")
    page.get_by_label("Note").fill(NAME)
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.get_by_role("listitem").filter(has_text="Acknowledged by Wanjiru")).to_contain_text(NAME)
    page.get_by_role("button", name="Resolve").click()
    expect(page.get_by_text("Resolved by Wanjiru")).to_be_visible()
    (incident,) = web.ask(
        "GET", "/v1/incidents", web.admin, params={"animal": NAME, "state": "resolved"}
    ).json()["incidents"]
    assert incident["acknowledged_by"] == "Wanjiru"


def test_only_an_animal_that_has_changed_unlike_its_herd_stands_out(page, web):
    walked = {"value": [200, 210, 190, 205, 100], "usual": [100] * 5}
    reply = {"herd_id": HERD, "end": 0, "animal_id": list("abcde"), "heard_s": [1] * 5}
    page.route(
        "**/v1/animals?*", lambda route: route.fulfill(json=reply | {"measures": {"walked_m_h": walked}})
    )
    sign_in(page, web)
    go(page, web, "animals")
    expect(page.locator("td .warning")).to_have_text(["as usual"])
    expect(page.get_by_text("for the herd as a whole: 100% more than usual")).to_be_visible()


def test_uploading_measuring_and_labelling(page, web):
    def upload(text):
        page.get_by_label("File", exact=True).set_input_files(
            {"name": "cows.csv", "mimeType": "text/csv", "buffer": text.encode()}
        )
        page.get_by_role("button", name="Upload").click()

    sign_in(page, web)
    go(page, web, "add", herd=HERD, animal=NAME)
    page.get_by_label("Value").fill("2450")
    page.get_by_label("Paddock").select_option(NAME)
    page.get_by_label("When").fill("2024-05-01T12:00")
    page.get_by_role("button", name="Save the measurement").click()
    expect(page.get_by_text("Saved: 2450")).to_be_visible()
    page.get_by_label("Activity").fill("grazing")
    page.get_by_role("button", name="Save the label").click()
    expect(page.get_by_text(f"{NAME}: grazing")).to_be_visible()
    (label,) = read_labels(web.ingest.store)
    assert (label.animal_id, label.end_us) == (NAME, at([3 * 3600])[0].value // 1000)

    upload(f"{NAME},b\n1,2\n")
    expect(page.locator("[role=status] .critical")).to_contain_text("cows.csv")
    page.get_by_text("More about the file").click()
    page.get_by_label("Order of its dates").fill("%d/%m/%Y %H:%M")
    page.get_by_label("Its columns").fill("animal_id=Beast, time=Seen at")
    upload(f"Beast,herd_id,Seen at,lon,lat\n{NAME},new,01/05/2024 11:00,15,-22\n")
    expect(page.get_by_text("cows.csv was taken")).to_be_visible()
    web.flush()
    page.get_by_role("link", name="Show new").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("new")
    expect(page.locator(".notice")).to_have_text("Newest fix: 1 May 2024, 11:00")
    row = web.export("measurements").set_index("variable").loc["biomass_kg_ha"]
    assert (row["paddock"], row["time"], row["value"]) == (NAME, START + pd.Timedelta(hours=1), 2450)


def test_a_base_map_is_fetched_only_where_the_site_asks_for_one(page, web):
    asked = []
    with mock_server(lambda request: asked.append(request.path) or Reply(status=404)) as url:
        try:
            web.site.write_text(f'{SITE}[dashboard]\nbase_map = "{url}/{{z}}/{{x}}/{{y}}.png"\n')
            eventually(lambda: web.ingest.options.site.dashboard.base_map)
            page.origins.append(url)
            sign_in(page, web, herd=HERD)
            eventually(lambda: page.wait_for_timeout(50) or asked)
        finally:
            web.site.write_text(SITE)
            eventually(lambda: not web.ingest.options.site.dashboard.base_map)
    z, x, y = map(int, asked[0].removesuffix(".png").split("/")[1:])
    lon, lat = 360 * x / 2**z - 180, np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * y / 2**z))))
    assert (lon, lat) == pytest.approx((15, -22), abs=0.05)
    visit(page, web.url)
    assert (
        page.evaluate("() => { try { document.body.innerHTML = '<b>'; } catch { return 'refused'; } }")
        == "refused"
    )


def test_an_admin_publishes_a_model_and_rolls_it_back(page, web):
    seconds = np.arange(4800) / 10
    is_moving = seconds % 60 < 30
    signals = [shaking(name, seconds, np.where(is_moving, 2, 0.02)) for name in "abc"]
    labelled = [each.assign(activity=np.where(is_moving, "grazing", "lying")) for each in signals]
    herdstream.fit_activity(pd.concat(labelled), web.data, window_s=3, model="logistic")
    sign_in(page, web)
    go(page, web, "models")
    assert "activity-1" in page.inner_text("main") and not page.get_by_role("button", name="Publish").count()
    sign_in(page, web, "admin")
    go(page, web, "models")
    page.get_by_role("button", name="Publish").click()
    expect(page.get_by_text("In use", exact=True)).to_be_visible()
    assert Registry(web.ingest.store).active() == {"activity": "activity-1"}
    page.get_by_role("button", name="Roll back").click()
    expect(page.get_by_text("No version is in use now.")).to_be_visible()
    assert Registry(web.ingest.store).active() == {}


def test_a_models_layer_is_drawn_under_the_animals(page, web, monkeypatch):
    def corner():
        return page.locator("canvas").evaluate(
            "(map) => [...map.getContext('2d').getImageData(3, 3, 1, 1).data]"
        )

    layer = {"type": "FeatureCollection", "features": [PADDOCK | {"properties": {"label": NAME, "value": 1}}]}
    monkeypatch.setattr(routes, "herd_layer", lambda *_: layer)
    monkeypatch.setattr(
        routes, "Registry", lambda _: SimpleNamespace(active=lambda: {"clusters": "clusters-1"})
    )
    sign_in(page, web, herd=HERD)
    plain = eventually(lambda: any(colour := corner()) and colour)
    page.get_by_label("Model layer").select_option("clusters")
    expect(page.locator("aside .legend").last).to_contain_text(NAME)
    eventually(lambda: corner()[0] < plain[0] - 30)
