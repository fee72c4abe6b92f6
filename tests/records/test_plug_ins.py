"""Each name in a list of kinds has its file, and each file has its name."""

import pkgutil
from importlib import import_module
from typing import get_args

import pytest

from herdstream.records.reading.vendor_formats import VENDORS
from herdstream.records.site.devices import Codec
from herdstream.records.site.notify import Recipient
from herdstream.records.site.sources import FetchSource
from herdstream.records.uplinks.networks import NETWORKS


def tags(union):
    return {each.__struct_config__.tag for each in get_args(union)}


@pytest.mark.parametrize(
    ("package", "names", "members"),
    [
        ("herdstream.records.reading.vendors", set(VENDORS), ["FORMATS"]),
        ("herdstream.records.uplinks", set(get_args(Codec)), ["decode"]),
        ("herdstream.records.uplinks", set(NETWORKS), ["NAME", "DEVICE_KEY", "ID_KEY", "open_uplink"]),
        ("herdstream.streams.fetching", tags(FetchSource), ["tasks"]),
        ("herdstream.streams.incidents.channels", tags(Recipient), ["prepare", "send"]),
    ],
    ids=["formats", "codecs", "networks", "sources", "channels"],
)
def test_the_files_that_can_serve_are_those_named(package, names, members):
    files = [each.name for each in pkgutil.iter_modules(import_module(package).__path__)]
    assert names == {
        name for name in files if all(hasattr(import_module(f"{package}.{name}"), each) for each in members)
    }
