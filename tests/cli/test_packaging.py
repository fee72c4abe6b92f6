"""An installed copy has everything that the checkout has."""

import tomllib

from support import ROOT

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
FOLDERS = {
    ".".join([package, *path.parent.relative_to(ROOT / folder).parts]): path.parent
    for package, folder in SETTINGS["package-dir"].items()
    for path in (ROOT / folder).rglob("__init__.py")
}


def test_every_package_is_listed():
    assert sorted(FOLDERS) == SETTINGS["packages"]


def test_every_file_that_is_not_python_is_listed():
    listed = {
        path
        for package, patterns in SETTINGS["package-data"].items()
        for pattern in patterns
        for path in FOLDERS[package].glob(pattern)
    }
    present = {
        path
        for folder in SETTINGS["package-dir"].values()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and path.suffix != ".py" and "__pycache__" not in path.parts
    }
    assert present - listed == set()


def test_the_type_checker_sees_every_module_of_the_api():
    linked = {path.name for path in (ROOT / "typecheck" / "herdstream").glob("*.py")}
    assert linked == {path.name for path in (ROOT / "api").glob("*.py")}
