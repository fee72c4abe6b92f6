"""The manual's examples run, its links lead somewhere, and what it names exists."""

import ast
import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
import typer.main
from markdown_it import MarkdownIt
from typer.testing import CliRunner

import herdstream
from herdstream.cli.main import app
from herdstream.records import messages
from herdstream.records.site.settings import load_site
from support import ROOT
from support.example_files import write_example_files
from support.web import serving

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "docs" / "ecologist.ipynb"]
# These are stories, whose steps build on each other. Each has a test of its own that follows it.
WALK_THROUGHS = ("farmer.md", "operator.md", "ecologist.ipynb")
# The examples that are not run here, and why. The commands and options in them are still checked.
NOT_RUN = {
    r"^(make|pip|sudo|docker) ": "installs software or changes the machine",
    r"^herdstream (serve|worker)\b": "runs until it is stopped; tests/service starts both",
    r"^herdstream notify ": "sends e-mail; tests/incidents gives it a local server",
    r"^python -m benchmarks ": "takes minutes",
    r"fit (jsmm|environment) |--search|--point-cloud": "takes 5 s or more; the fit's own tests use these options",
    r"Likelihood\(|fit_steps\(|Placed\(": "tests/jsmm, tests/steps and tests/offline run it, and check its result",
}
SERVICE = "http://127.0.0.1:8000"
# Bash expands each line. It only says what `herdstream` was given, so that the command can run in this process.
SHELL = """set -e
herdstream() { printf '%s\\0' "$@" > .arguments; }
curl() { command curl --fail --silent --show-error --noproxy '*' "$@"; }
"""
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@cache
def tokens(page):
    """Those of blocks, and those within them."""
    text = page.read_text()
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    blocks = MarkdownIt().enable("table").parse(text)
    return [token for block in blocks for token in (block, *(block.children or ()))]


def examples(page):
    """Each one's language and text. A shell example is one line."""
    for fence in (token for token in tokens(page) if token.type == "fence"):
        if fence.info == "sh":
            yield from (("sh", line) for line in fence.content.replace("\\\n", " ").splitlines() if line)
        else:
            yield fence.info, fence.content


def code(page):
    inline = [token.content for token in tokens(page) if token.type == "code_inline"]
    return inline + [text for language, text in examples(page) if language in ("sh", "python")]


def anchors(page):
    found = tokens(page)
    titles = [found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


class Reader:
    """Tries a page's examples in order, in the working folder. Each language is a method."""

    def __init__(self, web):
        self.web, self.reply, self.names = web, None, {}

    def addressed(self, text):
        assert set(re.findall(r"https?://[^/\"' ]+", text)) <= {SERVICE}, "only the local service is asked"
        return text.replace(SERVICE, self.web.url) if self.web else text

    def sh(self, line):
        done = subprocess.run(["bash", "-c", SHELL + self.addressed(line)], capture_output=True, text=True)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        self.reply = json.loads(done.stdout) if line.startswith("curl") and done.stdout else None
        if (given := Path(".arguments")).exists():
            result = CliRunner().invoke(app, given.read_text().split("\0")[:-1], catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"
            given.unlink()

    def python(self, text):
        exec(self.addressed(text), self.names)
        if client := self.names.pop("client", None):
            assert (client.rejected, client.problem) == (0, None)
        if isinstance(frame := self.names.get("frame"), bytes):
            assert len(messages.unpack(messages.decode(frame))["fixes"]) == 1

    def json(self, text):
        """The reply to the request before it, or else a body to send."""
        if self.reply is not None:
            assert shape(json.loads(text)) == shape(self.reply)
        else:
            reply = self.web.ask("POST", "/v1/observations", self.web.admin, content=text).json()
            assert reply["accepted"] and not reply["rejected"]
        self.reply = None

    def toml(self, text):
        Path("site.toml").write_text(text)
        load_site(Path("site.toml"))

    def csv(self, text):
        Path("example.csv").write_text(text)
        assert not herdstream.inspect("example.csv")["flagged"]

    def text(self, text):
        """A diagram or a message."""


def shape(value):
    if isinstance(value, dict):
        return {key: shape(each) for key, each in value.items()}
    return [shape(each) for each in value[:1]] if isinstance(value, list) else None


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    write_example_files(folder := tmp_path_factory.mktemp("examples"))
    return folder


def runnable(page):
    return [each for each in examples(page) if not any(re.search(pattern, each[1]) for pattern in NOT_RUN)]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in WALK_THROUGHS and runnable(page)],
    ids=lambda page: page.name,
)
def test_examples_run(page, example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "work"))
    for name in [name for name in os.environ if name.startswith("HERDSTREAM_")]:
        monkeypatch.delenv(name)
    with ExitStack() as stack:
        web = None
        if any(language == "json" or SERVICE in text for language, text in runnable(page)):
            web = stack.enter_context(serving(Path("herdstream-data").resolve()))
            monkeypatch.setenv("HERDSTREAM_TOKEN", web.admin)
        reader = Reader(web)
        for language, text in runnable(page):
            assert hasattr(reader, language), f"an example in {language or 'no language'} cannot be run"
            getattr(reader, language)(text)


def test_each_exemption_is_needed():
    texts = [text for page in PAGES if page.name not in WALK_THROUGHS for _, text in examples(page)]
    assert [pattern for pattern in NOT_RUN if not any(re.search(pattern, text) for text in texts)] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in (token.attrs.get("href") or token.attrs.get("src") for token in tokens(page)):
        if link and not re.match(r"https?:", link):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(link)
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def options_of(command):
    """With those of the commands under it."""
    own = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
    return own.union({"--help"}, *map(options_of, getattr(command, "commands", {}).values()))


@cache
def root_command():
    return typer.main.get_command(app)


def unknown_words(text):
    """Of a command line, a part of one that begins with a command, or options alone."""
    command, text = root_command(), re.split(r" [#|]| &&", text)[0]
    if found := re.search(r"(?:^|[ (]|bin/)herdstream ((?:[a-z]|--).*)", text):
        text = found[1]
    elif not text.startswith("--") and text.partition(" ")[0] not in command.commands:
        return []
    for word in text.split():
        if not hasattr(command, "commands") or not re.fullmatch(r"[a-z]+", word):
            break
        if not (command := command.commands.get(word)):
            return [word]
    return sorted(set(re.findall(r"(?<!\S)--[a-z][a-z0-9-]*", text)) - options_of(command))


def test_wrong_commands_are_noticed():
    assert unknown_words("herdstream fit step tracks.csv") == ["step"]
    assert unknown_words("export fixes --window 5") == ["--window"]
    assert unknown_words("--no-such-thing") == ["--no-such-thing"]


@each_page
def test_commands_and_options_exist(page):
    runner = (ROOT / "benchmarks" / "__main__.py").read_text() if page.name == "benchmarks.md" else ""
    # In these, `herdstream` is also a user, a group and a unit.
    lines = (re.sub(r"^sudo (?!.*bin/herdstream ).*|^sudo -u herdstream", "", text) for text in code(page))
    assert [word for line in lines for word in unknown_words(line) if f'"{word}"' not in runner] == []


@cache
def source():
    paths = [
        path
        for top in ("api", "cli", "models", "offline", "records", "streams")
        for path in (ROOT / top).rglob("*.py")
    ]
    return "".join(path.read_text() for path in [*paths, ROOT / "docker-compose.yml"])


@each_page
def test_functions_and_files_exist(page):
    text = "\n".join(code(page))
    missing = [name for name in re.findall(r"\bherdstream\.(\w+)\(", text) if not hasattr(herdstream, name)]
    paths = re.findall(
        r"(?m)^(?:api|benchmarks|cli|deploy|models|offline|records|streams|tests)/[\w./]+$", text
    )
    missing += [
        path for path in paths if not re.search("KIND|NAME|deploy/local", path) and not (ROOT / path).exists()
    ]
    assert missing == []


def test_the_pages_that_the_code_names_exist():
    named = set(re.findall(r"docs/[\w-]+\.(?:md|ipynb)", source()))
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_figures_and_the_benchmarks_agree():
    page, parts = (ROOT / "docs" / "benchmarks.md").read_text(), set()
    for path in (ROOT / "benchmarks").glob("*/[!_]*.py"):
        module, name = ast.parse(path.read_text()), f"{path.parent.name}.{path.stem}".removeprefix("speed.")
        assert f"\n### {ast.get_docstring(module).splitlines()[0].removesuffix('.')}\n" in page
        parts |= {name, *(f"{name}:{each.name}" for each in module.body if isinstance(each, ast.FunctionDef))}
    named = re.findall(r"python -m benchmarks((?: [a-z][\w.:]*)+)", page)
    assert {name for names in named for name in names.split()} - parts == set()
