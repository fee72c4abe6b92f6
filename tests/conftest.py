import os
import uuid

import pytest
from hypothesis import settings

from support.kafka_broker import BrokerMissing, kafka_broker
from support.s3_server import find_weed, s3_server

LONGEST_FILES = ("test_faults.py", "test_outages.py", "test_service.py", "test_upkeep.py")

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A broker that lives for seconds never earns back the time of Java's optimising compiler.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    try:
        with kafka_broker(tmp_path_factory.mktemp("kafka")) as address:
            yield address
    except BrokerMissing as reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))


@pytest.fixture(params=["embedded", "kafka"])
def any_broker(request):
    """Each way of running the service: None, and then a broker's address."""
    return request.getfixturevalue("broker") if request.param == "kafka" else None


@pytest.fixture(scope="session")
def s3_variables(tmp_path_factory):
    if not find_weed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the S3 server needs SeaweedFS (weed)")
    with s3_server(tmp_path_factory.mktemp("s3")) as variables:
        yield variables


@pytest.fixture
def bucket(s3_variables, tmp_path, monkeypatch):
    """The address of an empty place in a local S3 server."""
    for name, value in (s3_variables | {"HERDSTREAM_LOCAL": str(tmp_path / "local")}).items():
        monkeypatch.setenv(name, value)
    return f"s3://herds/{uuid.uuid4().hex}"


def pytest_collection_modifyitems(items):
    """The files that take minutes start first, so that no process is left to finish one alone."""
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


def pytest_make_parametrize_id(val, argname):
    """Packed files hold the time of their making, and every test process must collect the same names."""
    return argname if isinstance(val, bytes) else None
