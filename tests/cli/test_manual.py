"""The manual's examples run."""

import re

import pytest

from herdstream.records import messages
from herdstream.records.site.settings import load_site
from support import ROOT


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


def run_example(page):
    names = {}
    exec(example(page, "python"), names)
    return names


def test_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_example("commands.md")["budget"].sum() == pytest.approx(8)


def test_the_frame_example():
    fixes = messages.unpack(messages.decode(run_example("frames.md")["frame"]))["fixes"]
    assert fixes.select(["herd_id", "animal_id", "lat"]).to_pylist() == [
        {"herd_id": "milkers", "animal_id": "Daisy", "lat": -1.2864}
    ]


def test_the_site_example(tmp_path):
    (tmp_path / "site.toml").write_text(example("site.md", "toml"))
    (tmp_path / "paddocks.geojson").write_text('{"type": "FeatureCollection", "features": []}')
    assert len(load_site(tmp_path / "site.toml").roster.deployments) == 2


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
